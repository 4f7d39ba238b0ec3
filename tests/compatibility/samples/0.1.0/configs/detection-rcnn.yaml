# The R-CNN recipe: a flip, and batches of similar aspect ratios.
# ${data} is laid out like COCO. Set masks to true for instance masks.
version: 1
variables: {split: train, batch: 2, masks: false}
source:
  Coco:
    images: "${data}/${split}2017"
    annotations: "${data}/annotations/instances_${split}2017.json"
    masks: ${masks}
steps:
  - shuffle
  - map:
      - Decode
      - RandomHorizontalFlip
      - SanitizeBoundingBoxes
      - ConvertEltype: float32
      - ToLayout: CHW
  - batch: {n: "${batch}", lists: image, group_by: aspect_ratio}
