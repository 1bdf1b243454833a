import pytest


@pytest.fixture
def policy_file(tmp_path):
    def write(*policies):
        (tmp_path / "policies.toml").write_text("\n".join(policies))
        return tmp_path / "policies.toml"

    return write
