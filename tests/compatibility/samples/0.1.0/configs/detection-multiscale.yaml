# Detection at many scales.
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
      - RandomShortestSize:
          min_size: [480, 512, 544, 576, 608, 640, 672, 704, 736, 768, 800]
          max_size: 1333
      - RandomHorizontalFlip
      - SanitizeBoundingBoxes
      - ConvertEltype: float32
      - ToLayout: CHW
  - batch: {n: "${batch}", lists: image, group_by: aspect_ratio}
