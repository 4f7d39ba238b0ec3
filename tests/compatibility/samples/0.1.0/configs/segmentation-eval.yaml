# Evaluation for semantic segmentation. Sizes differ, so a batch is padded.
# ${data}/images/val has the images, and ${data}/masks/val a mask of the same name for each.
version: 1
variables: {split: val, batch: 1}
source:
  ImageFiles: {images: "${data}/images/${split}", masks: "${data}/masks/${split}"}
steps:
  - map:
      - Decode
      - Resize: 520
      - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
      - ToLayout: CHW
      - ConvertMask: int64
  - batch: {n: "${batch}", pad: 0}
