# Detection with large-scale jitter.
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
      - ScaleJitter: {target_size: 1024}
      - PadToSize: {size: 1024, fill: [123, 117, 104]}
      - RandomCrop: 1024
      - RandomHorizontalFlip
      - SanitizeBoundingBoxes
      - ConvertEltype: float32
      - ToLayout: CHW
  - batch: {n: "${batch}", lists: image}
