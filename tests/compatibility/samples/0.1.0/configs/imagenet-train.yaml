# The usual ImageNet training recipe.
# ${data}/train has a folder of images for each class.
version: 1
variables: {split: train, batch: 32}
source:
  ImageFolder: {root: "${data}/${split}"}
steps:
  - shuffle
  - map:
      - Decode
      - RandomResizedCrop: 224
      - RandomHorizontalFlip
      - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
      - ToLayout: CHW
  - batch: ${batch}
