"""The Dirichlet-multinomial model of Guo et al."""
