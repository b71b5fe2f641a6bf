"""The fixed parts of the default model's prior. Scales are in natural-log units of abundance."""

import math

INTERCEPT_SD = 4.0

NOISE_DEGREES = 5
"""Of the Student t. Odd, so that its weights are sums of exponentials."""
NOISE_CENTRE = math.log(0.4)
NOISE_CENTRE_SPREAD = 1.0
"""The types' log noise scales share a centre, which has this normal prior ..."""
NOISE_SCATTER = math.log(0.4)
NOISE_SCATTER_SPREAD = 0.3
"""... and an SD, whose log has this one."""
SAMPLE_WEIGHT_SHAPE = 3.0
"""A sample's factors and noise are all divided by the root of a gamma weight with mean 1."""

MOST_FACTORS = 6
LOADING_SPREAD = 0.7
"""SD of the log scale of factor k's loadings, about the noise centre less log(k) / 2."""
GROUP_SCALE_SPREAD = 0.6

INCLUSION_STRENGTH = 20.0
"""The prior on a column's share of changing types weighs as much as this many types."""
EFFECT_SIZE_SPREAD = 0.3
"""SD of the log of a column's typical effect."""
EFFECT_VARIATION = 0.42
"""SD of effects about the typical one, as a share of it."""
WIDE_SHARE = 0.07
WIDE_SD = 2.5
"""Effects far from the typical size, and adjustment terms, come from a normal this wide."""
