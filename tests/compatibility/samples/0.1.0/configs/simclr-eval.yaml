# Evaluation for SimCLR: the central 0.875 of the short side, as floats from 0 to 1.
# ${data}/val has a folder of images for each class.
version: 1
variables: {split: val, batch: 128}
source:
  ImageFolder: {root: "${data}/${split}"}
steps:
  - map:
      - Decode
      - Resize: {size: 256, interpolation: bicubic, antialias: false}
      - CenterCrop: 224
      - ConvertEltype: float32
      - ToLayout: CHW
  - batch: ${batch}
