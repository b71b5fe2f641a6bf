"""The only code that knows where things live in AnnData and MuData."""
