# The SSD recipe.
# ${data} is laid out like COCO. Set masks to true for instance masks.
version: 1
variables: {split: train, batch: 4, masks: false}
source:
  Coco:
    images: "${data}/${split}2017"
    annotations: "${data}/annotations/instances_${split}2017.json"
    masks: ${masks}
steps:
  - shuffle
  - map:
      - Decode
      - RandomPhotometricDistort
      - RandomZoomOut: {fill: [123, 117, 104]}
      - RandomIoUCrop
      - RandomHorizontalFlip
      - SanitizeBoundingBoxes
      - ConvertEltype: float32
      - ToLayout: CHW
  - batch: {n: "${batch}", lists: image}
