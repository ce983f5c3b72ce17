"""Bundler and Composer fetch the bindings from a git URL, as the manual says."""

import shutil

from harness import RELEASE, ROOT
from harness.outside import BUNDLER, COMPOSER, git_url, shell, with_composer, works


def test_ruby(tmp_path):
    # The Gemfile names no source, so the other gems are the system's.
    variables = {"BUNDLE_GEMFILE": tmp_path / "Gemfile", "GEM_HOME": tmp_path / "gems"}
    variables["BUNDLE_USER_HOME"] = tmp_path / "bundler"
    shell(BUNDLER, tmp_path, REPOSITORY=git_url(tmp_path), **variables)
    shutil.rmtree(tmp_path / "origin")
    example = shutil.copy(ROOT / "bindings/ruby/examples/worker.rb", tmp_path)
    works("bundle", "exec", "ruby", example, LD_LIBRARY_PATH=RELEASE, **variables)


def test_php(tmp_path):
    example = with_composer(COMPOSER, tmp_path, REPOSITORY=git_url(tmp_path))
    shutil.rmtree(tmp_path / "origin")
    works("php", example, cwd=tmp_path, LD_LIBRARY_PATH=RELEASE)
