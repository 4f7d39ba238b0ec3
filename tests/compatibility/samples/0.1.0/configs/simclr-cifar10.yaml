# SimCLR on CIFAR-10: half the colour strength, and no blur.
# ${data}/train_images.npy is (N, 32, 32, 3) uint8, and train_labels.npy is (N,).
version: 1
variables: {split: train, batch: 128}
source:
  FromArrays:
    image: ${data}/${split}_images.npy
    label: ${data}/${split}_labels.npy
steps:
  - shuffle
  - map:
      - Views:
          counts: 2
          views:
            views:
              - RandomResizedCrop:
                  size: 32
                  scale: [0.1, 1]
                  interpolation: bicubic
                  antialias: false
              - RandomHorizontalFlip
              - RandomApply:
                  p: 0.8
                  transforms:
                    - ColorJitter: {brightness: 0.4, contrast: 0.4, saturation: 0.4, hue: 0.1}
              - RandomGrayscale: 0.2
              - ConvertEltype: float32
              - ToLayout: CHW
  - batch: ${batch}
