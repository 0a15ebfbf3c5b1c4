import shlex
import sys

from toolcrib.core.extras import install_command


def test_it_installs_the_packages_of_the_extra_into_this_python():
    words = shlex.split(install_command("mysql"))
    assert sys.executable in words
    assert [word.partition(">")[0] for word in words if ">" in word] == ["pymysql"]


def test_an_extra_that_is_newer_than_the_installation_comes_from_the_clone():
    assert shlex.split(install_command("newer"), comments=True)[-2:] == ["--editable", ".[newer]"]
