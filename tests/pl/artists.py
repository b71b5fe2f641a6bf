"""Reading a figure back."""

import numpy as np

import sccomp_bayes as scb


def marks(ax, gid):
    (found,) = (artist for artist in ax.get_children() if artist.get_gid() == gid)
    return found


def labels(axis):
    return [label.get_text().replace("\n", " ") for label in axis.get_ticklabels()]


def caption(result):
    return result.figure.get_supxlabel().replace("\n", " ")


def spans(collection, axis):
    return np.array([np.sort(path.vertices[:, axis])[[0, -1]] for path in collection.get_paths()])


def star_places(ax):
    found = marks(ax, "selected")
    return list((found.get_offset_transform() - ax.transData).transform(found.get_offsets())[:, 0])


def shares_of(data):
    counts = scb.get.abundance(data).to_df()
    return 100 * counts.div(counts.sum(axis=1), axis=0)
