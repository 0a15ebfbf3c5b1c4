"""Recall and false positives of masking on generated data and example phones: `python -m benchmarks.masking [SEED]`."""

import argparse
import csv
import io
import json
import random
from collections import Counter
from collections.abc import Callable
from urllib.parse import quote_plus, urlencode
from xml.etree import ElementTree

import phonenumbers
import yaml
from stdnum import iban, luhn
from stdnum.br import cpf

from toolcrib.privacy import find

Row = dict[str, object]
REGIONS = "US BR IT GB DE FR ES PT MX IN JP AU NG NL PL SG".split()
PHONE_NAMES = """PHONE phoneNum tel_no mobile_phone_number WorkPhone phone_evening alt_mobile shipping_telephone
    cellNumber fax_no nr_telefone tel_residencial celular_responsavel whatsapp ddd_fone
    cellulare_cliente n_telefono tel_fisso""".split()
ID_NAMES = {"ssn": "ssn SSN employee_ssn social_security_number taxId".split(), "cpf": "cpf nr_cpf cpf_titular".split()}
FIGURE_NAMES = """clicks total_reach sms_bounced sms_cost missed_calls call_count phone_minutes
    mobile_installs mobile_traffic whatsapp_opened contacts_total social_likes card_fees orderId invoice_number
    subtotal_cents sent_at_ms visualizacoes chamadas_atendidas vendas_celular total_whatsapp sms_inviati
    minuti_chiamate ricavi user_id""".split()
GIVING = [
    "my phone died, use {} instead",
    "Driver can call me at {} if nobody is home",
    "here's my number {}",
    "Contact: {}",
    "send the code to {} please",
    "meu zap é {}",
    "liga pra mim no {}",
    "meu número mudou para {}",
    "o telefone da minha mãe é {}",
    "fala comigo pelo {}",
    "il mio nuovo numero è {}",
    "mi può chiamare al {}?",
    "vi lascio il mio recapito: {}",
    "mandate un sms al {}",
]
OTHERWISE = [
    "status of order no. {} please",
    "I phoned about ticket {}",
    "Our calls reached {} people",
    "my booking number is {}",
    "cadê o pedido número {}?",
    "minha conta é {}",
    "o código de rastreio é {}",
    "il mio ordine {} è in ritardo",
    "il numero di spedizione è {}",
    "abbiamo ricevuto {} chiamate",
]


def digits(draw: random.Random, count: int) -> str:
    return str(draw.randrange(10 ** (count - 1), 10**count))


def phone(draw: random.Random) -> str:
    region = draw.choice(REGIONS)
    example = phonenumbers.example_number_for_type(region, draw.choice([0, 1]))
    assert example
    number = phonenumbers.parse(phonenumbers.format_number(example, 0)[:-5] + digits(draw, 5))
    e164, international, national = (phonenumbers.format_number(number, style) for style in range(3))
    return draw.choice([e164, e164[1:], international, national, "".join(filter(str.isdigit, national))])


def identifiers(draw: random.Random) -> Row:
    ssn, base, card, account = digits(draw, 9), digits(draw, 9), "4" + digits(draw, 14), digits(draw, 18)
    taxpayer = next(number for end in range(100) if cpf.is_valid(number := f"{base}{end:02}"))
    return {
        draw.choice(PHONE_NAMES): phone(draw),
        draw.choice(ID_NAMES["ssn"]): draw.choice([ssn, f"{ssn[:3]}-{ssn[3:5]}-{ssn[5:]}"]),
        draw.choice(ID_NAMES["cpf"]): draw.choice([taxpayer, cpf.format(taxpayer)]),
        "payment": card + luhn.calc_check_digit(card),
        "bank": f"DE{iban.calc_check_digits(f'DE00{account}')}{account}",
        "login": f"user{digits(draw, 4)}@example.com",
    }


def as_csv(row: Row) -> str:
    csv.writer(text := io.StringIO(), delimiter=";").writerows([row.keys(), row.values()])
    return f"\ufeff{text.getvalue()}"


def as_xml(row: Row) -> str:
    root = ElementTree.Element("record")
    for name, value in row.items():
        ElementTree.SubElement(root, name).text = str(value)
    return ElementTree.tostring(root, "unicode")


FORMATS: dict[str, Callable[[Row], object]] = {
    "SQL result": lambda row: {"columns": list(row), "rows": [list(row.values())]},
    "JSON column": lambda row: {"columns": ["extra"], "rows": [[json.dumps(row)]]},
    "JSON within JSON": lambda row: {"body": json.dumps({"event": json.dumps(row, indent=2)})},
    "CSV": as_csv,
    "YAML": lambda row: yaml.safe_dump([row]),
    "XML": as_xml,
    "Python repr": repr,
    "Form body": urlencode,
    "key=value": lambda row: " ".join(f"{name}={json.dumps(value)}" for name, value in row.items()),
}


def example_phones() -> None:
    """libphonenumber's example fixed and mobile number of every region."""
    kinds, forms = phonenumbers.PhoneNumberType, phonenumbers.PhoneNumberFormat
    examples = (
        phonenumbers.example_number_for_type(region, kind)
        for region in phonenumbers.SUPPORTED_REGIONS
        for kind in (kinds.FIXED_LINE, kinds.MOBILE)
    )
    numbers = list(filter(None, examples))
    print("\n| Example phone numbers | Found exactly |\n|---|---|")
    for title, form, label in (
        ("International form", forms.INTERNATIONAL, ""),
        ("National form, after `phone:`", forms.NATIONAL, "phone: "),
        ("National form, with no label", forms.NATIONAL, ""),
    ):
        texts = [label + phonenumbers.format_number(number, form) for number in numbers]
        found = sum(list(find(text)) == [("phone", len(label), len(text))] for text in texts)
        print(f"| {title} | {found} of {len(texts)} |")


def main(seed: int) -> None:
    draw, counts = random.Random(seed), Counter[tuple[str, str]]()

    def score(name: str, text: str, personal: list[object], figures: list[object]) -> None:
        hidden = {place for _, start, end in find(text) for place in range(start, end)}

        def masked(value: object) -> list[bool]:
            written = quote_plus(str(value)) if name == "Form body" else str(value)
            return [text.index(written) + at in hidden for at, one in enumerate(written) if one.isalnum()]

        counts[name, "personal"] += len(personal)
        counts[name, "masked"] += sum(all(masked(value)) for value in personal)
        counts[name, "figures"] += len(figures)
        counts[name, "wrongly"] += sum(any(masked(figure)) for figure in figures)

    for _ in range(500):
        for name, write in FORMATS.items():
            personal = identifiers(draw)
            figures: Row = {key: int(digits(draw, draw.randint(7, 13))) for key in draw.sample(FIGURE_NAMES, 6)}
            row = dict(draw.sample([*personal.items(), *figures.items()], len(personal) + len(figures)))
            score(name, json.dumps({"data": write(row)}), [*personal.values()], [*figures.values()])
        number, figure = phone(draw), digits(draw, draw.randint(7, 13))
        score("Sentences", draw.choice(GIVING).format(number), [number], [])
        score("Sentences", draw.choice(OTHERWISE).format(figure), [], [figure])
    print("| Text | Identifiers masked | Figures masked |\n|---|---|---|")
    for name in [*FORMATS, "Sentences"]:
        masked, personal_count, wrongly, figure_count = (
            counts[name, what] for what in ("masked", "personal", "wrongly", "figures")
        )
        print(f"| {name} | {masked / personal_count:.1%} | {wrongly / figure_count:.1%} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=1)
    main(parser.parse_args().seed)
    example_phones()
