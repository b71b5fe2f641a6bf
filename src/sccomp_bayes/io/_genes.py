"""Which columns of an expression table are samples, and which rows are genes."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from .._labels import header_words, names_ids
from .._messages import listing, warn
from ._matrix import Names, chosen, has_header, labelled, numbers, text_columns
from ._sheet import Sheet

_SUMMARY = re.compile(
    r"(?i:(grand )?total(.reads|.counts)?|sum|mean|average|median|lib(rary)?.size|age|sex|batch|group|condition)"
    r"|__[A-Za-z_]+|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"  # HTSeq, today and before
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"  # STAR
)
_CHROMOSOME = r"chr|chrom|chromosome|seqnames?"
_NOTE = re.compile(
    rf"((gene|transcript|exon|exonic|effective|eff) ?)?(length|width|description|{_CHROMOSOME}|strand)( bp| kb)?"
    r"|(gene|transcript) (start|end)( bp)?|(start|end) position|(percentage )?(gene )?gc (content|percent)|ncbi|hgnc"
)
# Best first. salmon, kallisto, RSEM, GDC and STAR, the old TCGA files, and then the names that any tool uses.
_MEASURES = ["num reads", "est counts", "expected count", "unstranded", "raw count", "read count", "counts", "count"]
_MEASURES += ["reads", "tpm", "cpm", "fpkm", "rpkm"]
_MEASURE = re.compile(r"\b(count|read|tpm|cpm|fpkm|rpkm)s?\b")
_STAR = ["gene", "unstranded", "stranded_first", "stranded_second"]


def expression(sheet: Sheet, columns: Names, exclude: Names, *, of_one: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Genes × samples, and the columns that describe the genes. `of_one` says that the table has a single sample."""
    sheet = labelled(_with_header(sheet, of_one), "gene")
    cells = chosen(sheet, None, None, exclude)
    if (is_summary := np.array([bool(_SUMMARY.fullmatch(gene)) for gene in cells.index])).any():
        if not of_one:
            totals = listing(cells.index[is_summary])
            warn(f"The rows {totals} of {sheet.name} are not genes, and are left out.")
        cells = cells[~is_summary]
    if 0 < (unnamed := cells.index == "").sum() < len(cells) / 2:
        warn(f"{unnamed.sum():,} rows of {sheet.name} name no gene, and are left out.")
        cells = cells[~unnamed]
    is_note = _describes_genes(cells) | cells.columns.isin(sheet.cells.columns[: sheet.n_notes])
    if columns is not None:
        values = chosen(replace(sheet, cells=cells), None, columns, None)
        is_note &= ~cells.columns.isin(values.columns)
    else:
        values = cells.loc[:, ~is_note] if is_note.any() else cells
        values = _one_measure(values, sheet.name)
    if values.empty:
        fix = "Name the columns of expression with `columns=`."
        raise ValueError(f"{sheet.name} seems to hold no expression. Its columns are {listing(cells.columns)}. {fix}")
    values, notes = numbers(values, sheet, "gene"), cells.loc[:, is_note]
    if columns is None:
        _refuse_other_numbers(values, sheet.name)
    return values, notes.set_axis([name or f"note_{k}" for k, name in enumerate(notes.columns, 1)], axis=1)


def _with_header(sheet: Sheet, of_one: bool) -> Sheet:
    """HTSeq and STAR write no header, so what was taken for one is a row."""
    cells = sheet.cells
    if has_header(sheet, "gene"):
        return sheet
    is_htseq = cells.iloc[:, 0].isin(["__no_feature", "no_feature"]).any()
    if cells.columns[0] == "N_unmapped" and cells.shape[1] == len(_STAR):
        names = _STAR
    elif (of_one or is_htseq) and text_columns(cells.iloc[:, 1:-1]).all():
        names = ["gene", *[""] * (cells.shape[1] - 2), "count"]
    else:
        return sheet
    return replace(sheet, cells=pd.DataFrame(np.vstack([cells.columns, cells]), columns=names, dtype=object))


def _describes_genes(cells: pd.DataFrame) -> np.ndarray:
    words = [header_words(name) for name in cells.columns]
    has_places = any(re.fullmatch(rf"(gene )?({_CHROMOSOME}|strand)", text) for text in words)  # else, time points
    return text_columns(cells) | [
        bool(_NOTE.fullmatch(text))
        or (has_places and text in ("start", "end", "stop"))
        or names_ids(name, "any", "gene")
        for name, text in zip(cells.columns, words, strict=True)
    ]


def _one_measure(values: pd.DataFrame, name: str) -> pd.DataFrame:
    """A quantifier gives several measures of one sample, which are not several samples."""
    words = [header_words(column) for column in values.columns]
    measures = [measure for measure in _MEASURES if measure in words]
    is_known = len(measures) > 1 or set(measures) & set(_MEASURES[:5])
    if is_known and sum(re.fullmatch(rf"{measures[0]}( \d+)?", text) is not None for text in words) == 1:
        return values.iloc[:, [words.index(measures[0])]]
    kinds = [match[1].replace("read", "count") if (match := _MEASURE.search(text)) else None for text in words]
    if len(set(kinds) - {None}) > 1 or (measures and len(words) > 1):
        best = min(set(kinds) - {None}, key=lambda kind: _MEASURES.index(str(kind)))
        raise ValueError(
            f"The columns of {name} seem to hold different measures: {listing(values.columns)}. Name those of one "
            f"measure, as in `columns=[{listing(values.columns[np.array(kinds) == best], 3)}]`."
        )
    return values


def _refuse_other_numbers(values: pd.DataFrame, name: str) -> None:
    """Expression rises from gene to gene with that of the other columns. Ids, lengths and p-values hardly do."""
    if len(values) < 100 or values.shape[1] < 3:
        return
    array = values.to_numpy()[:: 1 + len(values) // 2000]
    typical = np.median(array, axis=1)
    order = np.argsort(typical, kind="stable")
    low, high = (np.median(array[fifth], axis=0) for fifth in (order[: len(order) // 5], order[-len(order) // 5 :]))
    strangers = (low > 0.05 * high) & (np.mean(low < 0.005 * high) > 0.5)
    for place in np.flatnonzero(strangers).tolist():
        # A microarray's background is high too, but it keeps the order of the genes, and is no whole number.
        own, ranks = array[:, place], np.argsort(order) - (len(order) - 1) / 2
        agreement = ranks @ pd.Series(own).rank().to_numpy() / (ranks @ ranks)
        strangers[place] = abs(agreement) < 0.2 or (own.min() > 0 and not (own % 1).any())
    # An exact mixture of the others can be a sample, so here the name must agree with the numbers.
    for place, column in enumerate(values.columns):
        if re.search(r"total|sum|mean|average|avg", header_words(column)):
            others = array.sum(axis=1) - array[:, place]
            strangers[place] |= any(np.allclose(array[:, place], others / n, 1e-3, 0.5) for n in (1, len(low) - 1))
    if strangers.any():
        raise ValueError(
            f"The columns {listing(values.columns[strangers])} of {name} do not look like expression, but like ids, "
            f"lengths, totals or other numbers about the genes. Leave them out with "
            f"`exclude={list(values.columns[strangers])}`, or name the columns of expression with `columns=[...]`."
        )
