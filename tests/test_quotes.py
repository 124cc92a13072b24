"""A quote is accepted only if the document says the same, and is cited in the document's own sentences."""

from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uptier.errors import CheckError
from uptier.review.checks.quotes import MAX_QUOTE_CHARS, REACH, Original
from uptier.review.checks.spelling import key_of
from uptier_schemas.documents import Document

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def original(text):
    return Original(Document(text=text))


def paged(*pages, **fields):
    starts = tuple(accumulate((len(page) + 2 for page in pages[:-1]), initial=0))
    return Original(Document(text="\n\n".join(pages), page_starts=starts, **fields))


def cited(text, quote):
    (found,) = original(text).verify(quote)
    return found


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("The \u201cBuyer\u2019s Agent\u201d shall act alone.", 'the "buyer\'s agent" shall act'),
        ("The o\ufb03cer shall certify the \ufb01gures.", "The officer shall certify the figures"),
        ("Each party shall keep the infor-\nmation secret.", "keep the information secret"),
        ("The Sup plier shall de liver the goods.", "The Supplier shall deliver the goods."),
        ("The policy willname the Company as an insured.", "name the Company as an insured"),
        ("Interest accrues at 1.5 % a month.", "Interest accrues at 1.5% a month"),
        ("The fee is $ 12,500 a year.", "The fee is $12500 a year"),
        ("The fee is $12,500 a year.", "12,500 a year"),
        ("Fees are due in \uff13\uff10 days.", "due in 30 days"),
        ("The margin is \u22125% at most.", "The margin is -5%"),
        ("Delivery takes 5\u201310 days.", "Delivery takes 5-10 days"),
        ("The licence is non\u2011exclusive and free.", "The licence is nonexclusive"),
        ("Agent can not bind Principal.", "Agent cannot bind Principal"),
        ("Made this 1 st  day of May 2006 in Ohio.", "1st day of May, 2006"),
        ("Either party may terminate without cause.", "Either party may terminate"),
        ("Buyer shall give notice no later than 1 May.", "Buyer shall give notice"),
        ("Costs are due whether or not the deal closes.", "the deal closes"),
        ("It pays within 130 days. Late fees start after 30 days.", "30 days"),
        ("It is unlawful to copy. It is lawful to read.", "lawful"),
        ("The fee is $500¹ a month.", "The fee is $500 a month"),
        ("The fee is $500¹ a month.", "The fee is $500¹ a month"),
        ("The Widget™ remains Acme's.", "The Widget remains Acme's"),
        ("The royalty is [***] of Net Sales.", "The royalty is [***] of Net Sales"),
        ("Name: ........ of the Buyer", "Name: ........ of the Buyer"),
        ("Prices exclude VAT.\nNo discount applies.", "Prices exclude VAT"),
        ("- 5 licences are included.", "5 licences are included"),
        ("The rate is 1½ per cent.", "The rate is 1 1/2 per cent"),
        ("Acme, Inc. shall pay.", "**Acme Inc** shall pay"),
        ("Seller shall (i) pack and (ii) ship.", "[S]eller shall (i) pack"),
        (
            "을은 비밀 정보를 제3자에게 누설하여서는 아니 된다.",
            "을은 비밀정보를 제 3자에게 누설하여서는 아니된다",
        ),
        ("계약금액은 금 3억 5천만 원으로 한다.", "3억5천만원"),
        ("계약기간은 2024. 3. 1.부터 1년으로 한다.", "계약기간은 2024.3.1.부터 1년"),
        ("갑은 대금을 지\n급한다.", "갑은 대금을 지급한다"),
        ("① 30일 이내에 통지한다.", "30일 이내에 통지한다"),
        ("①30일 이내에 통지한다.", "30일 이내에 통지한다"),
        ("을은 수리ㆍ교환을 한다.", "을은 수리·교환을 한다"),
        ("미지급 대금은 이자를 붙여 지급한다.", "지급"),
        ("대금의 지불조건은 현금으로 한다.", "조건은 현금으로 한다"),
        ("배상액은 1억 원을 초과할 수 없다.", "배상액은 1억 원"),
        ("㈜한빛은 물품을 공급한다.", "(주)한빛은 물품을 공급한다"),
        ("지연이자는 연 12%로 한다.", "\u110b\u1167\u11ab 12%로 한다"),
        ("당사자는 불가항력으로 인한 책임을 면한다.", "당사자는"),
    ],
)
def test_a_true_quote_is_found_however_it_is_typed(text, quote):
    assert key_of(cited(text, quote).text) in key_of(text)


@pytest.mark.parametrize(
    ("text", "quote", "fault"),
    [
        ("Interest is 1.5% a month.", "Interest is 15% a month", "differs"),
        ("Interest is 15% a month.", "Interest is 1.5% a month", "differs"),
        ("Interest is 1.5% a month.", "5% a month", "differs"),
        ("Interest is .5% a month.", "Interest is 5% a month", "differs"),
        ("Interest is 5% a month.", "Interest is 5 a month", "differs"),
        ("Pay within 130 days.", "30 days", "differs"),
        ("The cap is $1,000,000.", "The cap is $1,000", "differs"),
        ("The cap is $1,000.", "The cap is $1.000", "differs"),
        ("The cap is $10.00.", "The cap is $1000", "differs"),
        ("The spread is -5 points.", "The spread is 5 points", "differs"),
        ("The spread is -5 points.", "5 points", "differs"),
        ("The spread is 5 points.", "The spread is -5 points", "differs"),
        ("Net income was $(500) in May.", "Net income was $500 in May", "differs"),
        ("Net income\t(1,250)\t900", "Net income 1,250 900", "differs"),
        ("The fee is €500.", "The fee is $500", "differs"),
        ("The fee is $500¹ a month.", "The fee is $5001 a month", "not in the document"),
        ("The fee is 500 €.", "The fee is 500 $", "differs"),
        ("It takes 1-5 days.", "It takes 15 days", "differs"),
        ("It gets 1/2 share.", "It gets 12 share", "differs"),
        ("Uptime is <99% here.", "Uptime is >99% here", "differs"),
        ("☐ Exclusive ☒ Shared", "☒ Exclusive", "differs"),
        ("The cap is $5 million.", "The cap is $5", "cuts a number"),
        ("It lasts twenty-five years.", "five years", "cuts a number"),
        ("Notice is one hundred and eighty days.", "eighty days", "cuts a number"),
        ("It is unlawful to resell.", "lawful", "middle of"),
        (
            "The licence is irrevocable for the whole of the Term.",
            "revocable for the whole of the Term",
            "middle of",
        ),
        ("It is a non-exclusive licence.", "exclusive licence", "after a negation"),
        ("Agent cannot sign.", "Agent can", "before a negation"),
        ("Agent can\u2019t sign.", "Agent can", "before a negation"),
        ("Tenant shall not sublet.", "Tenant shall sublet", "not in the document"),
        ("Tenant shall not sublet.", "Tenant shall", "before a negation"),
        ("Tenant shall not\nsublet the flat.", "sublet the flat", "after a negation"),
        ("Neither party may assign.", "party may assign", "after a negation"),
        ("It binds, provided that neither side objects.", "It binds, provided that", "before a negation"),
        ("Neither party may assign.", "may assign", "after a negation"),
        ("IN NO EVENT SHALL ACME BE LIABLE.", "Acme be liable", "after a negation"),
        (
            "Tenant shall not, at any time, sublet.",
            "Tenant shall ... at any time, sublet",
            "before a negation",
        ),
        ("Tenant agrees that it will never again sublet.", "Tenant agrees … sublet", "a negation out"),
        ("Buyer pays a fee of 5% for each order.", "Buyer pays a fee [...] for each order", "a number out"),
        ("Buyer may pay. Buyer may in no way sublet.", "Buyer may ... sublet", "negation"),
        ("Buyer pays. Seller ships.", "Seller ships ... Buyer pays", "not in the document"),
        ("Buyer pays.", " … ", "no words"),
        ("계약금은 13억 원이다.", "3억 원", "differs"),
        ("계약금은 3억 5천만 원이다.", "계약금은 3억", "cuts a number"),
        ("계약금은 3억 5천만 원이다.", "5천만 원", "cuts a number"),
        ("금 이십삼억원을 지급한다.", "삼억원을 지급한다", "cuts a number"),
        ("이율은 연 1.2%이다.", "이율은 연 12%이다", "differs"),
        ("영업이익은 △300이다.", "영업이익은 300이다", "differs"),
        ("미지급 금액을 정산한다.", "지급 금액을 정산한다", "after a negation"),
        ("중도 해지는 불가능하다.", "가능하다", "after a negation"),
        ("비독점적 사용권을 부여한다.", "독점적 사용권을 부여한다", "after a negation"),
        ("을은 권리를 양도할 수 없다.", "을은 권리를 양도할 수", "before a negation"),
        ("을은 권리를 양도할 수 없다.", "을은 권리를 양도", "before a negation"),
        ("갑은 책임을 부담하지 아니한다.", "갑은 책임을 부담", "before a negation"),
        ("갑은 책임을 부담하지 아니한다.", "갑은 책임을 부담한다", "not in the document"),
        ("을은 이를 공개하여서는 안 된다.", "을은 이를 공개하여서는", "before a negation"),
        ("갑은 책임을 지지 아니하는 것으로 한다.", "갑은 책임을 (중략) 것으로 한다", "negation"),
    ],
)
def test_a_quote_that_says_something_else_is_refused(text, quote, fault):
    with pytest.raises(CheckError, match=fault):
        original(text).verify(quote)


@pytest.mark.parametrize(
    ("before", "sentence", "after", "quote"),
    [
        (
            "It is so. ",
            "Acme, Inc. and Beta Corp. (U.S. firms) sign Order No. 5 today.",
            " So be it.",
            "sign",
        ),
        ("It is sold by Acme, Inc. ", "The price is $5.50 a unit.", " It is fixed.", "price"),
        ("See Exhibit A. ", "Mr. John Q. Public shall sign, e.g. by hand.", " Then it binds.", "shall sign"),
        ('It is the "Term." ', "Buyer pays under Section 4.2.", " Seller ships.", "Buyer pays"),
        (
            "Payment\n\n",
            "Buyer shall pay all of the sums due to\nSeller on demand.",
            "\nSeller ships.",
            "Seller on",
        ),
        ("GOVERNING LAW\n", "This Agreement is governed by the laws of Ohio.", "\n", "laws of Ohio"),
        (
            "4.1 Fees. ",
            "Buyer pays the fees set out in Section\n4.2 of the Order.",
            " It is final.",
            "Buyer pays",
        ),
        ("", "Buyer shall give thirty\n(30) days' notice of any claim.", "", "notice"),
        ("", "Nothing in this Agreement grants a licence.", "", "grants a licence"),
        ("Item | Price\n", "Support | $500", "\nHosting | $900", "$500"),
        ("Item\tQty\tPrice\n", "Support\t1\t$500", "\nHosting\t2\t$900", "Support"),
        ("From: Acme Legal\n", "Date: 3 May 2024", "\nSubject: Renewal", "3 May 2024"),
        ("", "Licensee shall not:\n\n(a) copy the Software;", "\n\n(b) sell it.", "copy the Software"),
        (
            "갑은 물품을 공급한다. ",
            "을은 2024. 3. 1.부터 2025. 2. 28. 까지 대금을 지급한다.",
            " 끝.",
            "대금을 지급",
        ),
        ("갑은 물품을 공급한다.", "을은 대금을 지급한다.", "병은 보증한다.", "대금을"),
        ("갑은 물품을 공급한다\n", "을은 대금을 지급한다", "\n병은 보증한다", "대금을"),
        (
            "제5조(비밀유지)\n",
            "을은 업무상 알게 된 갑의 비밀을 제3자에게\n누설하여서는 아니 된다.",
            "",
            "갑의 비밀",
        ),
        ("① 갑은 공급한다.\n", "② 을은 검수한다.", "\n③ 병은 보증한다.", "을은 검수"),
    ],
)
def test_the_whole_sentence_is_shown(before, sentence, after, quote):
    found = cited(before + sentence + after, quote)
    assert found.text == " ".join(sentence.split())
    assert (found.start, found.end) == (len(before), len(before + sentence))


LISTS = """7.1 Limits. Licensee shall not:
(a) copy the Software;
(b) do any of these:
(i) rent it; or
(ii) lend it; or
(c) sell the Software.
7.2 Duties.
(a) Licensee keeps records.
(b) Licensor gives support.
제9조(금지행위) 을은 다음 각 호의 행위를 하여서는 아니 된다.
1. 영업비밀의 누설
2. 경쟁사와의 거래
"""


@pytest.mark.parametrize(
    ("quote", "shown"),
    [
        ("sell the Software", "Licensee shall not: … (c) sell the Software."),
        ("lend it", "Licensee shall not: … (b) do any of these: … (ii) lend it; or"),
        ("gives support", "(b) Licensor gives support."),
        (
            "경쟁사와의 거래",
            "제9조(금지행위) 을은 다음 각 호의 행위를 하여서는 아니 된다. … 2. 경쟁사와의 거래",
        ),
    ],
)
def test_an_item_comes_with_its_lead_in(quote, shown):
    assert cited(LISTS, quote).text == shown


def test_a_lead_in_may_be_quoted_with_a_later_item():
    quotes = original(LISTS).verify("Licensee shall not: ... (c) sell the Software")
    assert quotes[-1].text == "Licensee shall not: … (c) sell the Software."


def test_the_pieces_of_a_quote_give_each_sentence_once():
    text = "Buyer shall, on demand, pay. Nobody else is bound. Seller ships."
    quotes = original(text).verify("Buyer shall ... pay. ... Seller ships")
    assert [quote.text for quote in quotes] == ["Buyer shall, on demand, pay.", "Seller ships."]


def test_a_sentence_that_runs_for_pages_is_cut_but_keeps_its_opening():
    found = cited(f"Tenant shall not {'paint, ' * 500}sublet, {'drill, ' * 500}or dig.", "sublet")
    assert found.text.startswith("Tenant shall not paint,")
    assert found.text.endswith("drill, …")
    assert found.text.count("…") == 2
    assert len(found.text) < 3 * REACH


AGREEMENT = """SUPPLY AGREEMENT

Contents
Article IV Payment ........ 2
12.3 Assignment ........ 3

This preamble names the parties.

ARTICLE IV
PAYMENT

Invoices are monthly.

Section 5. Audit. Buyer may inspect the books, subject to the limits that are stated in
Section 9. Audits happen yearly. The rate of interest on any sum found to be owing shall be
2.5 Percent above the base rate.

12.3 Assignment.

(a) Buyer may assign to an affiliate, as clause
(b) of the Order allows.

(b) Seller may assign if:

(i) it merges; or

(ii) it is sold.

A closing paragraph follows the list. 12.4 Notices. Notices go by post.

13. General

The following apply:

1. time matters;

2. headings are ignored.

14. Law

Ohio law governs.

IN WITNESS WHEREOF the parties have signed.

EXHIBIT A

Prices are fixed.

1. Widgets cost little.
"""
KOREAN_AGREEMENT = """물품공급계약서

제1조(목적) 이 계약은 공급 조건을 정한다.
제3조 (대금) ① 대금은 매월 정산한다. ② 을은 정산한 대금을 이 계약의 다른 조항인
제7조에 따라 송금한다.
제3조의2(지연이자)
① 이자는 연 6%로 한다.
② 제1항의 이자는 「상법」
제54조 및 관련 규정을 따른다.
제4조 【해지】
갑은 다음 각 호의 경우 해지할 수 있다.
1. 파산한 경우
2. 폐업한 경우
제3조(대금)에 따른 채무는 존속한다.

부 칙
제1조(시행일) 이 계약은 서명일부터 시행한다.

[별표 1]
단가는 협의한다.
"""


@pytest.mark.parametrize(
    ("quote", "clause"),
    [
        ("This preamble", None),
        ("Invoices are monthly", "Article IV"),
        ("Audits happen yearly", "Section 5"),
        ("above the base rate", "Section 5"),
        ("Assignment", "12.3"),
        ("the Order allows", "12.3(a)"),
        ("it is sold", "12.3(b)(ii)"),
        ("it merges; or (ii) it is sold", "12.3(b)"),
        ("A closing paragraph", "12.3"),
        ("Notices go by post", "12.4"),
        ("The following apply", "13"),
        ("headings are ignored", "13"),
        ("Ohio law governs", "14"),
        ("the parties have signed", None),
        ("Prices are fixed", "Exhibit A"),
        ("Widgets cost little", "Exhibit A, 1"),
        ("물품공급계약서", None),
        ("공급 조건을 정한다", "제1조"),
        ("매월 정산한다", "제3조 ①"),
        ("송금한다", "제3조 ②"),
        ("관련 규정을 따른다", "제3조의2 ②"),
        ("폐업한 경우", "제4조"),
        ("채무는 존속한다", "제4조"),
        ("서명일부터", "부칙 제1조"),
        ("단가는 협의한다", "별표 1"),
    ],
)
def test_the_clause_is_the_documents_own(quote, clause):
    assert cited(AGREEMENT if quote.isascii() else KOREAN_AGREEMENT, quote).clause == clause


PAGES = (
    "Acme Confidential\nThe goods are new. The Buyer shall pay within\nPage 1 of 3",
    "Acme Confidential\n30 days of delivery. The Seller shall not\nPage 2 of 3",
    "Acme Confidential\nraise its prices. The end is near.\nPage 3 of 3",
)


@pytest.mark.parametrize(
    "quote",
    [
        "Buyer shall pay within 30 days",
        "within 30 days",
        "pay within Page 1 of 3 Acme Confidential 30 days",
        "pay within Acme Confidential 30 days",
    ],
)
def test_a_sentence_crosses_a_page(quote):
    (found,) = paged(*PAGES, scanned_pages=(2,)).verify(quote)
    assert (found.text, found.page, found.scanned) == (
        "The Buyer shall pay within 30 days of delivery.",
        1,
        True,
    )


@pytest.mark.parametrize("quote", ["raise its prices", "The Seller shall raise", "pay within 3 days"])
def test_a_page_break_hides_nothing(quote):
    with pytest.raises(CheckError):
        paged(*PAGES).verify(quote)


def test_a_sign_at_the_top_of_a_page_belongs_to_its_number():
    document = paged(*(page.replace("30 days", "$30") for page in PAGES))
    assert document.verify("pay within $30")[0].text == "The Buyer shall pay within $30 of delivery."
    with pytest.raises(CheckError, match="differs"):
        document.verify("pay within 30")


def test_a_number_at_the_foot_of_a_page_is_not_always_its_number():
    with pytest.raises(CheckError):
        paged("The notice period in days is\n45", "unless agreed otherwise.").verify(
            "in days is unless agreed"
        )


def test_page_numbers_are_passed_over_in_text_that_was_once_paged():
    filler = "Words fill the page. " * 40
    text = f"{filler}Buyer pays\n\n- 1 -\n\nin cash. {filler}\n\n- 2 -\n\nDone."
    assert cited(text, "Buyer pays in cash").text == "Buyer pays in cash."


def test_a_running_header_can_be_quoted():
    assert paged(*PAGES).verify("Acme Confidential")[0].text == "Acme Confidential"


def test_an_answer_that_ends_every_page_is_still_shown():
    (found,) = paged("Is it insured?\nNone", "Is it leased?\nNone").verify("Is it leased? None")
    assert found.text == "Is it leased? None"


def test_paragraphs_that_start_again_are_not_cited():
    assert cited("제1조(입찰)\n① 하나로 한다.\n② 둘로 한다.\n① 다시 센다.", "다시 센다").clause == "제1조"


def test_no_clause_is_given_after_a_heading_that_could_not_be_read():
    text = "3.7 Fees. Fees are fixed.\n\n3.8 [***]. Rebates are yearly.\n\n3.9 Tax. Tax is extra."
    assert [cited(text, quote).clause for quote in ("fixed", "yearly", "extra")] == ["3.7", None, "3.9"]


@pytest.mark.parametrize("heading", ["## 2. Liability", "**2. Liability**"])
def test_a_passage_that_starts_with_a_headings_marks_is_in_that_clause(heading):
    text = f"1. Data\n\n1.1 The data is the Buyer's.\n\n{heading}\n\n2.1 It is capped at $100."
    assert paged(text).cite(text.index(heading), len(text)).clause == "2"


def test_a_sheet_goes_by_its_name():
    (found,) = paged("a | 1", "Rent | 900", page_names=("Notes", "Costs")).verify("Rent 900")
    assert (found.page, found.sheet, found.scanned) == (None, "Costs", False)


def test_only_what_the_model_was_shown_counts():
    document = original("Fees are fixed. Rent is due. Fees are fixed again.")
    assert document.verify("Fees are fixed", within=(16, 50))[0].start == 29
    with pytest.raises(CheckError):
        document.verify("Rent is due", within=(0, 20))


def test_limits_are_stated():
    with pytest.raises(CheckError, match="longer than"):
        original("a").verify("a" * (MAX_QUOTE_CHARS + 1))
    with pytest.raises(CheckError, match="not in the document"):
        original("").verify("a")


PARTS = (
    "Buyer shall not pay 1.5 % $ 30 - (a) (i) 제3조 ① 없다 한다. . : ; … ½ ß ﬁ İ ㈜ Section 2.1 | Exhibit A"
)
texts = st.lists(st.sampled_from([*PARTS.split(), " ", " ", " ", "\n", "\n\n"]), max_size=200).map("".join)


@seeded
@given(st.lists(texts, min_size=1, max_size=4), texts, st.data())
def test_any_quote_is_refused_or_cited_from_the_text(pages, quote, data):
    text = "\n\n".join(pages)
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))
    document = paged(*pages)
    found = [document.cite(start, end)]
    for words in (quote, text[start:end]):
        try:
            found += document.verify(words)
        except CheckError as error:
            assert str(error).endswith(".")
    assert all(0 <= each.start <= each.end <= len(text) for each in found)


@seeded
@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=60, unique=True), st.data())
def test_a_sentence_is_found_at_its_own_place(numbers, data):
    sentences = [f"The o\ufb03ce pays {number:,} 원." for number in numbers]
    sentence, text = data.draw(st.sampled_from(sentences)), " ".join(sentences)
    found = cited(text, sentence.upper())
    assert text[found.start : found.end] == found.text == sentence
