import gc
import os
import signal
from tempfile import TemporaryDirectory

import pytest

import foxing
from fixtures.mock_hub import remove_hub_settings
from foxing.rendering.paper_3d import gl
from foxing.runtime.workers import freeze_survivors

# huggingface_hub binds some settings to default arguments on import, so patching its constants later is not enough.
remove_hub_settings(os.environ)
_hub_home = TemporaryDirectory(prefix="foxing-hub-home-")
os.environ["HF_HOME"] = _hub_home.name
os.environ["HF_HUB_OFFLINE"] = "1"  # `datasets` otherwise reports each load to the Hub
# A suite that is started in the background ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
if "PYTEST_XDIST_WORKER" in os.environ:  # excludes the benchmarks
    gc.callbacks.append(freeze_survivors)


@pytest.fixture(scope="session")
def pyrender():
    try:
        gl.check_opengl()
    except foxing.InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    return gl.load_pyrender()
