# DINO's multi-crop. batch["global"] + batch["local"] are the ten views of each image.
# ${data}/train has a folder of images for each class.
version: 1
variables: {split: train, batch: 64}
source:
  ImageFolder: {root: "${data}/${split}"}
x-shared:
  - &global_crop
    RandomResizedCrop: {size: 224, scale: [0.4, 1], interpolation: bicubic}
  - &jitter
    RandomApply:
      p: 0.8
      transforms:
        - ColorJitter: {brightness: 0.4, contrast: 0.4, saturation: 0.2, hue: 0.1}
  - &normalize
    Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
steps:
  - shuffle
  - map:
      - Decode
      - Views:
          counts: {global: 2, local: 8}
          views:
            global:
              - - *global_crop
                - RandomHorizontalFlip
                - *jitter
                - RandomGrayscale: 0.2
                - PillowGaussianBlur: {p: 1.0}
                - *normalize
                - ToLayout: CHW
              - - *global_crop
                - RandomHorizontalFlip
                - *jitter
                - RandomGrayscale: 0.2
                - PillowGaussianBlur: {p: 0.1}
                - RandomSolarize: {threshold: 128, p: 0.2}
                - *normalize
                - ToLayout: CHW
            local:
              - RandomResizedCrop: {size: 96, scale: [0.05, 0.4], interpolation: bicubic}
              - RandomHorizontalFlip
              - *jitter
              - RandomGrayscale: 0.2
              - PillowGaussianBlur: {p: 0.5}
              - *normalize
              - ToLayout: CHW
  - batch: {n: "${batch}", drop_last: true}
