# Training for DeiT: timm's rand-m9-mstd0.5-inc1, with the label smoothing in the targets.
# ${data}/train has a folder of images for each class.
# An epoch has at most `samples`: ImageNet's 1,281,167, rounded down to a multiple of 256.
version: 1
variables: {split: train, batch: 128, classes: 1000, samples: 1281024}
source:
  ImageFolder: {root: "${data}/${split}"}
steps:
  - shuffle
  - repeat_samples: {k: 3, keep_length: true}
  - take: ${samples}
  - map:
      - Decode
      - RandomResizedCrop: {size: 224, interpolation: bicubic}
      - RandomHorizontalFlip
      - TimmRandAugment: {magnitude: 9, magnitude_std: 0.5, fill: [124, 116, 104]}
      - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
      - ToLayout: CHW
      - RandomErasing: {p: 0.25, scale: [0.02, 1/3], ratio: [0.3, 1/0.3], value: random}
  - batch: {n: "${batch}", drop_last: true}
  - map:
      - OneHot: {num_classes: "${classes}", label_smoothing: 0.1}
      - RandomChoice:
          - MixUp: {alpha: 0.8, partner: reversed}
          - CutMix: {alpha: 1.0, partner: reversed}
