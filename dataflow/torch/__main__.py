"""`python -m dataflow.torch train.py ARGS`: runs a script with our `DataLoader` as torch's."""

from dataflow.torch.dataloader.launcher import main

if __name__ == "__main__":
    main()
