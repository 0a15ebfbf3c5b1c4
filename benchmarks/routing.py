"""Routing by meaning: how often a prompt gets the model that it should, against shared words alone.

usage: python benchmarks/routing.py [--model PROVIDER:MODEL] [--base-url URL]

The prompts are model-written and model-labelled, a third each in English, Portuguese and Italian.
"""

import argparse
import asyncio
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from toolcrib.engine.model_pool import ModelPool
from toolcrib.engine.routing import Classifier, Topic, by_words
from toolcrib.kinds import load_kind
from toolcrib.manifest import load_manifest
from toolcrib.privacy import Masker

TOPICS = [
    Topic("law", "", ["Review this contract clause", "Is this cancellation fee legal?"]),
    Topic("health", "Health, symptoms and medicines", ["Posso tomar dipirona com antibiótico?"]),
    Topic("tax", "Taxes and accounting", []),
]
PROMPTS = {
    "law": [
        "Please review the second clause of our contract",
        "Can they sue us if we end the agreement early?",
        "Meu chefe pode me demitir sem aviso prévio?",
        "O inquilino se recusa a sair. Como entro com uma ação de despejo?",
        "Questa clausola di non concorrenza è valida?",
        "Il vicino ha danneggiato il mio muro, posso fargli causa?",
    ],
    "health": [
        "My son has had a fever for three days",
        "How much ibuprofen is safe in one day?",
        "Posso tomar paracetamol com antibiótico?",
        "Estou com dor no peito e falta de ar",
        "Ho la tosse da due settimane, è grave?",
        "Quali sono gli effetti collaterali del cortisone?",
    ],
    "tax": [
        "Can I deduct my laptop as a business expense?",
        "When is the VAT return due?",
        "Como declaro aluguel no imposto de renda?",
        "Como lanço a depreciação no balanço?",
        "Quanta IVA devo versare questo trimestre?",
        "Come registro una fattura estera in contabilità?",
    ],
    "own": [
        "Do you ship to Canada?",
        "Write a birthday poem for my aunt",
        "Is there a cancellation button for the newsletter, or a fee-free plan?",
        "I left a review of the film The Contract",
        "Tem essa camiseta no tamanho M?",
        "Que legal, obrigado!",
        "Posso tomar café com leite na loja?",
        "Esqueci minha senha",
        "A che ora chiudete stasera?",
        "Chi ha vinto il campionato?",
        "Il pacco non è ancora arrivato",
        "Consigliami un libro per le vacanze",
    ],
}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B", help="provider:model")
    parser.add_argument("--base-url", help="for a model behind a server")
    options = parser.parse_args()
    provider, _, name = options.model.partition(":")
    model = {"provider": provider, "model": name} | ({"base_url": options.base_url} if options.base_url else {})
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "toolcrib.yaml")).write_text(json.dumps({"models": {"default": model}}))
        pool = ModelPool(load_manifest(file, load_kind, None), {})
    classifier, right = Classifier(pool, Masker(b"key"), frozenset(), str), Counter[tuple[str, str]]()
    items = [(wanted, prompt) for wanted, prompts in PROMPTS.items() for prompt in prompts]
    for wanted, prompt in random.Random(0).sample(items, len(items)):
        choice = await classifier.choose(prompt, TOPICS, ["default"])
        if choice.problem:
            raise SystemExit(choice.problem)
        got, words = choice.topic or "own", by_words(prompt, TOPICS) or "own"
        kind = "unrelated" if wanted == "own" else "related"
        right.update({(kind, "n"): 1, (kind, "right"): got == wanted, (kind, "by words"): words == wanted})
        print(f"{wanted:7}{got:7}{words:7}{prompt}", flush=True)
    await pool.aclose()
    print("\n".join(f"{kind}, {what}: {int(count)}" for (kind, what), count in right.items()))


if __name__ == "__main__":
    asyncio.run(main())
