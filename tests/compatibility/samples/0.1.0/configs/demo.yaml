# A pipeline that needs no data: dataflow run configs/demo.yaml
version: 1
source:
  RandomData:
    length: 2048
    schema:
      image: [uint8, [12, 16, 3]]
      label: [uint8, []]
steps:
  - shuffle
  - map:
      - Resize: {size: [240, 320], interpolation: bicubic}
      - RandomResizedCrop: {size: 224}
      - RandomHorizontalFlip
      - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
      - ToLayout: CHW
  - batch: 32
loader: {seed: 0, num_workers: auto}
