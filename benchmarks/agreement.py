"""Does a pretrained model give the same top-1 class through dataflow as through torchvision?

    pip install timm
    python -m benchmarks.agreement FOLDER [--classes FILE]

FOLDER holds class folders. The weights come from the Hugging Face Hub. The exit status is 1 if
fewer than 99% of the images agree.
"""

import argparse
import os
import sys

import timm
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import dataflow as df
from benchmarks.contenders import BATCH, MEAN, STD, ours
from dataflow.torch import Loader

TARGET = 0.99


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=os.path.abspath)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k")
    parser.add_argument("--classes", help="the model's class names, one a line; adds accuracy")
    options = parser.parse_args()

    model = timm.create_model(f"hf_hub:{options.model}", pretrained=True).eval()
    files = df.ImageFolder(options.folder, classes=options.classes, with_path=True)
    recipe = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    recipe = transforms.Compose([*recipe, transforms.Normalize(MEAN, STD)])
    theirs = datasets.ImageFolder(options.folder, recipe)
    if [path for path, _ in theirs.samples] != [files[i]["path"] for i in range(len(files))]:
        sys.exit("the two libraries list different files; give a folder of class folders")

    tops, labels, furthest = [], [], 0.0
    with Loader(files.map(ours.transforms("eval")).batch(BATCH)) as loader, torch.inference_mode():
        for batch, (reference, _) in zip(loader, DataLoader(theirs, BATCH), strict=True):
            levels = (batch["image"] - reference).abs() * 255 * torch.tensor(STD).view(3, 1, 1)
            furthest = max(furthest, levels.max().item())
            tops.append(torch.stack([model(x).argmax(1) for x in (batch["image"], reference)]))
            labels.append(batch["label"])
    top, label = torch.cat(tops, 1), torch.cat(labels)

    same = (top[0] == top[1]).sum().item()
    print(f"{options.model}: the same top-1 class on {same} of {len(label)} images")
    print(f"largest difference in a pixel: {furthest:.0f} grey levels")
    if options.classes:
        for name, found in zip(("dataflow", "torchvision"), top, strict=True):
            print(f"accuracy through {name}: {(found == label).float().mean():.1%}")
    return int(same < TARGET * len(label))


if __name__ == "__main__":
    sys.exit(main())
