# Evaluation for detection.
# ${data} is laid out like COCO. Set masks to true for instance masks.
version: 1
variables: {split: val, batch: 1, masks: false}
source:
  Coco:
    images: "${data}/${split}2017"
    annotations: "${data}/annotations/instances_${split}2017.json"
    masks: ${masks}
steps:
  - map:
      - Decode
      - ConvertEltype: float32
      - ToLayout: CHW
  - batch: {n: "${batch}", lists: image}
