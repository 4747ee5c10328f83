"""The baseline: an ordinary PyTorch training loop over image folders, with none of Chainmark's tuning."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from nets import resnet


class Folders(Dataset):
    def __init__(self, root):
        self.classes = sorted(root.iterdir())
        self.files = [(file, label) for label, folder in enumerate(self.classes) for file in folder.iterdir()]

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        file, label = self.files[index]
        image = torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1) / 255
        top, left, mirror = torch.randint(9, (3,)).tolist()
        image = F.pad(image, (4, 4, 4, 4))[:, top : top + 32, left : left + 32]
        return ((image.flip(2) if mirror % 2 else image) - 0.45) / 0.225, label


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["resnet18", "resnet20", "resnet56"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--mixed", action="store_true", help="bfloat16 autocast")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    data = Folders(options.data / "train")
    model = getattr(resnet, options.model)(len(data.classes)).to(device)
    optimiser = torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=5e-4)
    loader = DataLoader(data, 128, shuffle=True, num_workers=8 if device == "cuda" else 0)
    for _ in range(options.epochs):
        for images, labels in loader:
            with torch.autocast(device, torch.bfloat16, enabled=options.mixed):
                loss = F.cross_entropy(model(images.to(device)), labels.to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    print(json.dumps({"last_loss": loss.item()}))


if __name__ == "__main__":
    main()
