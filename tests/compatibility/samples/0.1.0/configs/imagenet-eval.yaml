# The usual ImageNet evaluation recipe.
# ${data}/val has a folder of images for each class.
version: 1
variables: {split: val, batch: 128}
source:
  ImageFolder: {root: "${data}/${split}"}
steps:
  - map:
      - Decode
      - Resize: 256
      - CenterCrop: 224
      - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
      - ToLayout: CHW
  - batch: ${batch}
