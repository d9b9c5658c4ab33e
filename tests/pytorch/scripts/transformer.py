"""A language model, of one library block and one written out."""

import math

import torch
import torch.nn as nn
import torch.nn.functional as F
from given import DROPOUT, load_start, loader, tensor

VOCABULARY, WIDTH, HEADS, CONTEXT = 5, 16, 2, 6


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.proj = nn.Linear(WIDTH, WIDTH)
        self.register_buffer("mask", torch.tril(tensor([[1.0] * CONTEXT] * CONTEXT)).view(1, 1, CONTEXT, -1))

    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (t.view(B, T, HEADS, C // HEADS).transpose(1, 2) for t in self.qkv(x).split(C, dim=2))
        att = (q @ k.transpose(-2, -1)) / math.sqrt(k.size(-1))
        att = F.softmax(att.masked_fill(self.mask[:, :, :T, :T] == 0, float("-inf")), dim=-1)
        return self.proj(torch.matmul(att, v).permute(0, 2, 1, 3).contiguous().view(B, T, C))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.position = nn.Parameter(tensor([[0.0] * WIDTH] * CONTEXT))
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 32, dropout=DROPOUT, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2)
        self.parts = nn.ModuleDict(dict(norm=nn.RMSNorm(WIDTH), attention=Attention()))  # noqa: C408
        self.head = nn.Linear(WIDTH, VOCABULARY)
        self.apply(self._init_weights)

    def _init_weights(self, module):
        if isinstance(module, nn.Linear):
            torch.nn.init.normal_(module.weight, mean=0.0, std=0.02)

    def forward(self, tokens):
        T = tokens.size(1)
        x = self.embed(tokens) * math.sqrt(WIDTH) + self.position[:T].unsqueeze(0)
        mask = torch.triu(tensor([[float("-inf")] * T] * T), diagonal=1).to(x.device)
        x = self.encoder(x, mask=mask, is_causal=True)
        return self.head(x + self.parts.attention(self.parts.norm(x)))


model = load_start(Model())
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, eps=1e-4)
log = []

for _ in range(5):
    for tokens, successors in loader("tokens"):
        logits = model(tokens)
        loss = F.cross_entropy(logits.view(-1, logits.size(-1)), successors.view(-1))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    log.append(loss.item())


@torch.no_grad()
def generate(tokens, count):
    for _ in range(count):
        probabilities = torch.softmax(model(tokens[:, -CONTEXT:])[:, -1, :], dim=-1)
        tokens = torch.cat([tokens, probabilities.argmax(dim=-1).unsqueeze(1)], dim=1)
    return tokens


model.eval()
written = generate(tensor([[0]]), 9).squeeze(0)
accuracy = (written == tensor([0, 1, 2, 3, 4] * 2)).float().mean().item()
