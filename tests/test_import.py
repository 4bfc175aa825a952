import inspect
import subprocess
import sys

import pytest

import newssum


@pytest.mark.parametrize("name", newssum.__all__)
def test_every_public_name_is_documented(name):
    public = getattr(newssum, name)
    assert name in dir(newssum)
    if inspect.isfunction(public):
        signature = inspect.signature(public)
        assert signature.return_annotation is not signature.empty
        assert [p for p in signature.parameters if p not in public.__doc__] == []
    else:
        assert not (inspect.isclass(public) and public.__doc__.startswith(f"{name}("))


def test_the_import_loads_no_library():
    code = "import sys; old = set(sys.modules); import newssum; print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.partition(".")[0] for name in loaded}
    assert packages - sys.stdlib_module_names == {"newssum", "pipelines"}


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="bulid"):
        _ = newssum.bulid


@pytest.mark.parametrize("call", ["pretrain('a.txt', 'out')", "train('a.csv', 'base', 'out')"])
def test_training_without_the_models_extra_names_it(call):
    absent = "import sys; sys.modules.update(torch=None, transformers=None, tokenizers=None)"
    script = f"{absent}; import newssum; newssum.{call}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith("pip install 'newssum[models]'\n")
