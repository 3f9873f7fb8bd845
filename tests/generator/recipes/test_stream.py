import pickle
import sys
from types import SimpleNamespace

import loky
import pytest

import foxing
from fixtures.samples import SMALL_SOURCE, are_samples_equal

RECIPE = {"source": SMALL_SOURCE, "steps": ["ink_spots", "paper_3d"], "count": 10}


def test_workers_give_the_same_sample_at_each_index():
    stream = foxing.stream(RECIPE)
    with loky.ProcessPoolExecutor(4) as pool:
        parallel = list(pool.map(stream.__getitem__, range(len(stream))))
    assert all(map(are_samples_equal, parallel, stream))
    assert len({sample.image.tobytes() for sample in parallel}) == 8


def test_samples_depend_on_epoch_and_seed_and_survive_pickling():
    stream = foxing.stream(RECIPE)
    assert are_samples_equal(pickle.loads(pickle.dumps(stream))[-1], stream[7])
    assert not are_samples_equal(foxing.stream(RECIPE, epoch=1)[0], stream[0])
    assert not are_samples_equal(foxing.stream(RECIPE, seed=1)[0], stream[0])


def test_the_default_is_the_training_split():
    assert {sample.split for sample in foxing.stream(RECIPE, count=12)} == {"train"}
    with pytest.raises(foxing.InputError, match="did you mean 'test'"):
        foxing.stream(RECIPE, split="tset")


def test_loader_workers_partition_the_iteration(monkeypatch):
    worker = SimpleNamespace(id=1, num_workers=3)
    monkeypatch.setitem(sys.modules, "torch.utils.data", SimpleNamespace(get_worker_info=lambda: worker))
    assert [int(sample.id[-6:]) for sample in foxing.stream(RECIPE)] == [1, 4, 7]


def test_large_index_is_accessed_directly():
    assert foxing.stream(RECIPE, count=10**9)[-1].id == "main-train-999999999"
