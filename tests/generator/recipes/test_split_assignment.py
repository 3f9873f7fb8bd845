from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from foxing.core.seeds import Seed
from foxing.recipes.apportionment import assign_splits

FRACTIONS = {"train": 0.7, "validation": 0.1, "test": 0.2}


def assign_units(units, seed, fractions=FRACTIONS):
    return assign_splits(dict.fromkeys(units), fractions, Seed(seed))


@pytest.mark.parametrize("seed", range(20))
def test_adding_units_moves_only_those_that_filled_an_empty_split(seed):
    rng = np.random.default_rng(seed)
    units = [f"unit-{number}" for number in rng.permutation(300)]
    expected = assign_units(units, seed)
    for count in range(1, 40):
        assignment = assign_units(rng.permutation(units[:count]).tolist(), seed)
        sizes = Counter(assignment.values())
        assert len(sizes) == min(count, len(FRACTIONS))
        for unit in (unit for unit, split in assignment.items() if split != expected[unit]):
            assert sizes[assignment[unit]] == 1
        if {expected[unit] for unit in units[:count]} == set(FRACTIONS):
            assert assignment.items() <= expected.items()


def test_split_sizes_follow_the_fractions():
    sizes = Counter(assign_units(map(str, range(5000)), seed=0).values())
    assert (
        chisquare([sizes[split] for split in FRACTIONS], [5000 * fraction for fraction in FRACTIONS.values()]).pvalue
        > 0.01
    )


def test_seeds_give_independent_assignments():
    first, second = (assign_units(map(str, range(2000)), seed) for seed in (0, 1))
    agreement = np.mean([first[unit] == second[unit] for unit in first])
    assert agreement == pytest.approx(sum(fraction**2 for fraction in FRACTIONS.values()), abs=0.04)


def test_a_new_split_takes_units_without_moving_any_between_the_others():
    units = list(map(str, range(300)))
    before = assign_units(units, 0, {"train": 0.7, "test": 0.2})
    assert all(split in (before[unit], "validation") for unit, split in assign_units(units, 0).items())


@pytest.mark.parametrize("seed", range(10))
def test_few_units_fill_the_largest_splits_and_fixed_units_stay(seed):
    assert assign_units(["a"], seed) == {"a": "train"}
    assert set(assign_units(["a", "b"], seed).values()) == {"train", "test"}
    assignment = assign_splits({"a": "validation", "b": "validation", "c": None}, FRACTIONS, Seed(seed))
    assert assignment == {"a": "validation", "b": "validation", "c": "train"}
