from bot.project.asv_config import asv_folder
from bot.project.layout import locate_suite
from tests.github.github_fixtures import write


def test_a_project_may_have_a_configuration_for_each_backend(tmp_path):
    for name in ("numpy", "torch", "torch_cuda"):
        write(tmp_path, {f"bench/asv_{name}.conf.json": f'{{"benchmark_dir": "{name}"}}', f"bench/{name}/a.py": ""})
    assert asv_folder(tmp_path) == "bench/torch"
    assert locate_suite("bench/numpy", tmp_path).asv_folder == "bench/numpy"
