# Training for torchvision's second set of ResNet-50 weights. Smooth the labels by 0.1 in the loss.
# ${data}/train has a folder of images for each class.
# An epoch has at most `samples`: ImageNet's 1,281,167, rounded down to a multiple of 256.
version: 1
variables: {split: train, batch: 128, classes: 1000, samples: 1281024}
source:
  ImageFolder: {root: "${data}/${split}"}
steps:
  - shuffle
  - repeat_samples: {k: 4, keep_length: true}
  - take: ${samples}
  - map:
      - Decode
      - RandomResizedCrop: 176
      - RandomHorizontalFlip
      - TrivialAugmentWide: {interpolation: bilinear}
      - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
      - ToLayout: CHW
      - RandomErasing: {p: 0.1}
  - batch: ${batch}
  - map:
      - RandomChoice:
          - MixUp: {alpha: 0.2, num_classes: "${classes}"}
          - CutMix: {alpha: 1.0, num_classes: "${classes}"}
