version: 1
source:
  ImageFolder: {root: /data/train, classes: ['no', 'yes']}
steps:
  - shuffle
  - map:
      - Decode
      - Rotate: {degrees: {range: [-5.0, 5.0]}, expand: false}
      - Either:
          - FlipX
          - NoOp
  - batch: 32
loader:
  seed: 3
