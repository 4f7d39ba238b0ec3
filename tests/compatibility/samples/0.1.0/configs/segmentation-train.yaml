# torchvision's recipe for semantic segmentation.
# ${data}/images/train has the images, and ${data}/masks/train a mask of the same name for each.
version: 1
variables: {split: train, batch: 8}
source:
  ImageFiles: {images: "${data}/images/${split}", masks: "${data}/masks/${split}"}
steps:
  - shuffle
  - map:
      - Decode
      - RandomResize: {min_size: 260, max_size: 1041}
      - RandomHorizontalFlip
      - PadToSize: 480
      - RandomCrop: 480
      - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
      - ToLayout: CHW
      - ConvertMask: int64
  - batch: ${batch}
