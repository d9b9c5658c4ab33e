"""A language model that carries its state from batch to batch."""

import torch
import torch.nn as nn
from given import DROPOUT, load_start, loader


class Model(nn.Module):
    def __init__(self, vocabulary, hidden):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, 8)
        self.lstm = nn.LSTM(8, hidden, num_layers=2, batch_first=True, dropout=DROPOUT)
        self.fc = nn.Linear(hidden, vocabulary)
        for name, p in self.lstm.named_parameters():
            if "weight_hh" in name:
                nn.init.orthogonal_(p)

    def forward(self, tokens, state=None):
        out, (h, c) = self.lstm(self.embed(tokens), state)
        return self.fc(out.contiguous().view(-1, out.size(2))), (h, c)


model = load_start(Model(5, 16))
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.03, eps=1e-4)
scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)
log = []

for _ in range(6):
    state = None
    for tokens, successors in loader("tokens"):
        model.zero_grad()
        scores, state = model(tokens, state)
        state = tuple(s.detach() for s in state)
        loss = criterion(scores, successors.reshape(-1))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=5)
        optimizer.step()
    scheduler.step(loss.item())
    log.append(loss.item())

model.eval()
with torch.no_grad():
    scores, _ = model(tokens)
    accuracy = (scores.argmax(dim=-1) == successors.flatten()).float().mean().item()
