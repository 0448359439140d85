import pytest


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
