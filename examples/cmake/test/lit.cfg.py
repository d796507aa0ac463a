# lit defines `config`, and the site config has added the build's paths to it.
# ruff: noqa: F821
import os

import lit.formats

config.name = "Fold"
config.suffixes = [".fold"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.fold_binary_dir, "test")

tool_folders = [os.path.join(config.fold_binary_dir, "bin"), os.path.dirname(config.filecheck)]
config.environment["PATH"] = os.pathsep.join([*tool_folders, config.environment["PATH"]])
