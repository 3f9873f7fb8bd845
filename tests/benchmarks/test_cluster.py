import psutil
import pytest

import foxing
from fixtures.dask_cluster import start_dask_cluster
from foxing.cluster.executor import connected

PAGE_COUNT = 96


@pytest.mark.parametrize("recipe", ["archive", "staff-removal"])
def test_page_on_a_cluster(recipe, benchmark, report, tmp_path):
    with start_dask_cluster(tmp_path / "dask") as cluster, connected(cluster.address) as executor:
        process_groups = [cluster.workers, [cluster.scheduler], [psutil.Process()]]

        def read_cpu_seconds():
            return [
                sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in group) for group in process_groups
            ]

        foxing.generate(recipe, tmp_path / "warm", count=18, seed=1, executor=executor)
        before = read_cpu_seconds()
        options = {"count": PAGE_COUNT, "executor": executor}
        dataset = benchmark.pedantic(foxing.generate, (recipe, tmp_path / "ds"), options, rounds=1)
        workers, *others = (after - start for after, start in zip(read_cpu_seconds(), before, strict=True))
    megabytes = sum(shard.size for shard in dataset.shards) / 1e6
    overhead_ms = 1000 * sum(others) / len(dataset.shards)
    report(
        f"{workers / PAGE_COUNT:.3f} s and {megabytes / PAGE_COUNT:.2f} MB a page; "
        f"scheduler and driver {overhead_ms:.0f} ms a shard"
    )
