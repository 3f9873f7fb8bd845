"""The `robustness` fixture. pytest loads this wherever foxing is installed, so it imports nothing until it is used."""

import json
import re
from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from foxing_eval.harness import Run


def pytest_addoption(parser: pytest.Parser) -> None:
    add_option = parser.getgroup("foxing").addoption
    add_option("--foxing-update", action="store_true", help="rewrite the baselines of robustness tests")
    add_option(
        "--foxing-out", default="foxing-failures", metavar="DIR", help="where failed robustness tests save their images"
    )


@pytest.fixture
def robustness(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Callable[..., "Run"]:
    """Return a function of a system and a dataset or recipe, which fails the test on a regression from the baseline."""
    call_count = 0

    def check_robustness(
        system: Any,
        data: Any,
        *,
        tolerance: float = 0.01,
        detect: float | None = None,
        measure: str | None = None,
        baseline: str | Path | None = None,
        count: int | None = None,
        **options: Any,
    ) -> "Run":
        """`count` is passed to `generate`, and `options` to `evaluate`."""
        __tracebackhide__ = True
        from foxing_eval.harness.evaluate import evaluate
        from foxing_eval.protocols.baseline import update_baseline
        from foxing_eval.protocols.regression_check import check
        from foxing_eval.reports import format_check_result

        nonlocal call_count
        call_count += 1
        name = _make_file_name(request.node.nodeid.partition("::")[2] + (f"-{call_count}" if call_count > 1 else ""))
        path = Path(baseline or request.path.parent / "baselines" / request.path.stem / f"{name}.json")
        updating = request.config.getoption("foxing_update")
        if not updating and not path.exists():
            pytest.fail(f"there is no baseline at {path}; run pytest --foxing-update, and commit it", pytrace=False)
        if _is_recipe(data):
            data = _generate_shared_dataset(data, count, tmp_path_factory.getbasetemp())
        elif count is not None:
            pytest.fail("count: only a recipe takes one; a dataset is used as it is", pytrace=False)
        run = evaluate(data, system, **options)
        if updating:
            update_baseline(run, path, measure)
            return run
        failure_directory = Path(request.config.getoption("foxing_out"), request.path.stem, name)
        verdict = check(run, path, tolerance, measure=measure, detect=detect, save=failure_directory)
        if not verdict.passed:
            failed = run.find_first_failure()
            cause = f"\nfirst failure, on {failed.id}: {failed.failure}" if failed else ""
            pytest.fail(format_check_result(verdict) + cause, pytrace=False)
        print(format_check_result(verdict))
        return run

    return check_robustness


def _make_file_name(test_name: str) -> str:
    sanitized = re.sub(r"[^\w.-]+", "-", test_name).strip("-")
    return sanitized if sanitized == test_name else f"{sanitized[:100]}-{sha256(test_name.encode()).hexdigest()[:6]}"


def _is_recipe(data: Any) -> bool:
    if isinstance(data, str | Path):
        return Path(data).suffix == ".toml" or (not Path(data).exists() and Path(data).name == data)
    return type(data) is dict


def _generate_shared_dataset(recipe: str | Path | Mapping[str, Any], count: int | None, base_directory: Path) -> Any:
    """Generate `recipe` once per session, so that tests with the same recipe and `count` share the dataset."""
    from foxing.dataset import generate

    key = sha256(json.dumps([recipe, count], default=str).encode()).hexdigest()[:12]
    return generate(recipe, base_directory / f"foxing-{key}", count=count)
