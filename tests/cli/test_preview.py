from PIL import Image

import dataflow as df


def test_the_command_writes_the_datasets_preview(command, config, tmp_path):
    path, output = config("steps: [shuffle, map: {RandomCrop: 20}]"), tmp_path / "sheet.png"
    result = command("preview", path, "-o", output, "-n", 99, "--tile", 20, "--seed", 4, "--json")
    assert sorted(result.json["captions"]) == list("aaaabbbbcccc")
    expected = df.from_yaml(path).preview(12, 20, seed=4)
    assert Image.open(output).tobytes() == expected.tobytes()


def test_images_without_classes_are_captioned_by_their_files(command, folder, tmp_path):
    result = command("preview", folder / "a", "-o", tmp_path / "sheet.png", "--json").json
    assert sorted(result["captions"]) == ["000.jpg", "001.jpg", "002.jpg", "003.jpg"]
