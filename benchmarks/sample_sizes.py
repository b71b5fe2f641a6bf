"""The power that real cohorts promise for the median cell type, by the number of donors a group.

python benchmarks/sample_sizes.py --data FOLDER
"""

from harness import options, quiet, read_cohort

import sccomp_bayes as scb

FORMULAS = {
    "gong_soundlife": "~ age_group + cmv",
    "smillie_uc_immune": "~ condition + (1|donor)",
    "pelka_crc": "~ tissue + (1|donor)",
}
SIZES = [3, 5, 10, 20, 40]

if __name__ == "__main__":
    args = options(__doc__, data="required").parse_args()
    quiet()
    print("Cohort, cell types, fold change, and power with", SIZES)
    for name, formula in FORMULAS.items():
        counts, samples = read_cohort(args.data / "composition" / name)
        if "donor" not in formula:
            samples = samples.drop_duplicates("donor")
        pilot = scb.io.read_abundance(counts.loc[samples.index], samples)
        scb.tl.dm_regression(pilot, formula)
        for fold_change in [2, 4]:
            power = scb.get.power(pilot, n_per_group=SIZES, fold_change=fold_change)
            medians = power.groupby("n_per_group")["power"].median().round(2).tolist()
            print(name, pilot.n_vars, fold_change, medians, flush=True)
