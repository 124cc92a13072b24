"""A value is of its question's type, and its dates and amounts follow from its quotes."""

from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uptier.errors import CheckError
from uptier.review.checks.values import checked_value
from uptier_schemas.reviews import Question

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def question(kind):
    return Question(name="Q", text="Q", type=kind, choices=("Mutual", "One-way", "A+", "A-", "일방"))


def checked(kind, value, *quotes):
    return checked_value(question(kind), value, quotes)[:2]


@pytest.mark.parametrize(
    ("kind", "value", "canonical"),
    [
        ("yes/no", "yes", "Yes"),
        ("yes/no", "NO.", "No"),
        ("yes/no", "Yes, with consent", "Yes"),
        ("yes/no", "예", "Yes"),
        ("yes/no", "아니오", "No"),
        ("yes/no", "아니요.", "No"),
        ("choice", " mutual ", "Mutual"),
        ("choice", "one way", "One-way"),
        ("choice", "a-", "A-"),
        ("choice", "일방", "일방"),
    ],
)
def test_a_value_takes_its_types_spelling(kind, value, canonical):
    assert checked(kind, value, "Any words.") == (canonical, None)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("yes/no", "Not stated"),
        ("yes/no", "No idea"),
        ("yes/no", "yes/no"),
        ("yes/no", "예외"),
        ("choice", "Both"),
        ("choice", "A"),
        ("date", "May 2006"),
        ("date", "2006-02-30"),
        ("date", "2006-05-01 or 2007-05-01"),
        ("number", "several"),
        ("number", "30 or 60 days"),
        ("text", " "),
        ("text", "a" * 20_001),
    ],
    ids=lambda value: value[:20],
)
def test_a_value_of_another_type_is_refused(kind, value):
    with pytest.raises(CheckError, match="The answer"):
        checked(kind, value, "From 1 May 2006, on 30 or 60 days' notice.")


@pytest.mark.parametrize(
    ("quote", "day"),
    [
        ("made this 1st day of May, 2006", "2006-05-01"),
        ("made this 1 st  day of May 2006", "2006-05-01"),
        ("the twenty-first day of June, 2011", "2011-06-21"),
        ("the thirtieth (30th) day of June, 2011", "2011-06-30"),
        ("this 2nd of Sept. 1998", "1998-09-02"),
        ("DATED DECEMBER 31,2019", "2019-12-31"),
        ("as of Jan. 5th, 2020", "2020-01-05"),
        ("this __7__ day of _March_, 2015", "2015-03-07"),
        ("Signed 5/1/06", "2006-05-01"),
        ("계약일자 | 20210601", "2021-06-01"),
        ("Signed 13/07/99", "1999-07-13"),
        ("Signed 31.12.2023", "2023-12-31"),
        ("Signed 15-Mar-21", "2021-03-15"),
        ("Start | 2024-03-01 00:00:00", "2024-03-01"),
        ("until the last day of February 2024", "2024-02-29"),
        ("from January 1 through December 31, 2024", "2024-01-01"),
        ("for one year from 1 May 2006", "2007-04-30"),
        ("for one year from 1 May 2006", "2007-05-01"),
        ("for eighteen (18) months from August 31, 2022", "2024-02-29"),
        ("until the third anniversary of March 3, 2020", "2023-03-03"),
        ("a five-year term beginning July 1, 2019", "2024-06-30"),
        ("ninety (90) days before December 31, 2025", "2025-10-02"),
        ("five business days after Friday, March 1, 2024", "2024-03-08"),
        ("two and a half years from 1 January 2020", "2022-07-01"),
        ("2024. 3. 1.부터 시행한다", "2024-03-01"),
        ("계약일: 2024년 3월 1일", "2024-03-01"),
        ("2024 년 03 월 01 일", "2024-03-01"),
        ("'24. 3. 1. 체결", "2024-03-01"),
        ("2024년 3월 1일부터 12월 31일까지", "2024-12-31"),
        ("2024년 2월 말일까지", "2024-02-29"),
        ("2024년 3월 1일부터 2년간", "2026-02-28"),
        ("2024.03.01부터 1년 6개월로 한다", "2025-08-31"),
        ("2024.01.01~2024.12.31", "2024-12-31"),
    ],
)
def test_a_date_follows(quote, day):
    assert checked("date", day, quote) == (day, None)


@pytest.mark.parametrize(
    ("quote", "day"),
    [
        ("made on May 1, 2006", "2006-01-05"),
        ("made on May 11, 2006", "2006-05-01"),
        ("made on 21 May 2006", "2006-05-01"),
        ("made in May 2006", "2006-05-01"),
        ("as of March ___, 1999", "1999-03-01"),
        ("made on May 1, 2006", "2007-05-01"),
        ("for one year from 1 May 2006", "2007-05-02"),
        ("for two years from 1 May 2006", "2007-05-01"),
        ("until the fifth anniversary of 1 May 2006", "2007-05-01"),
        ("for [***] years from 1 May 2006", "2007-05-01"),
        ("for one year from the Effective Date", "2007-05-01"),
        ("a price of $20210601", "2021-06-01"),
        ("under Section 12.3.10 hereof", "2010-12-03"),
        ("2024. 3. 11.부터", "2024-03-01"),
        ("2024. 3. 1.부터", "2024-01-03"),
        ("2024년 3월 1일에 체결한다", "2024-03-02"),
    ],
)
def test_a_date_does_not_follow(quote, day):
    with pytest.raises(CheckError, match="does not follow"):
        checked("date", day, quote)


def test_a_date_may_be_written_otherwise_and_draw_on_several_quotes():
    assert checked("date", "2007년 5월 1일", "Dated May 1, 2006.", "The term is one year.") == (
        "2007-05-01",
        None,
    )
    assert checked("date", "03/04/2024", "Dated 3 April 2024.") == ("2024-04-03", None)


def test_eight_digits_may_be_a_date_or_an_amount():
    assert checked("date", "20210601", "Dated June 1, 2021.") == ("2021-06-01", None)
    assert checked("number", "20210601", "Total | 20210601") == ("20210601", None)


@pytest.mark.parametrize(
    ("quote", "right", "wrong"),
    [
        ("a fee of $500¹ a month", "500 USD", "5001 USD"),
        ("a fee of $500[Footnote 7] a month", "500 USD", "7 USD"),
        ("within 30¹² days", "30 days", "3012 days"),
        ("interest at 2¹/2%", "2.5%", "2%"),
        ("3. The term is 5 years.", "5 years", "3 years"),
        ("12. Fees. 12.5 The royalty is 4%.", "4%", "12.5%"),
        ("4.1 Interest. 2.5 Percent is added.", "2.5%", "4.1%"),
        ("제5조(통지) ② 일방은 30일 전에 통지한다.", "30 days", "2일"),
    ],
)
def test_the_number_of_a_footnote_or_a_clause_is_no_amount(quote, right, wrong):
    assert checked("number", right, quote)[0] == right.split()[0].rstrip("%")
    with pytest.raises(CheckError, match="does not follow"):
        checked("number", wrong, quote)


def test_a_quote_that_can_be_read_in_two_ways_gives_a_caveat():
    def caveat(*arguments):
        return checked_value(*arguments).caveat

    for day in ("2024-03-04", "2024-04-03"):
        assert checked("date", day, "Dated 03/04/2024.") == (day, None)
        assert "2024-03-04 or 2024-04-03" in caveat(question("date"), day, ["Dated 03/04/2024."])
    assert caveat(question("date"), "2024-03-04", ["Dated 03/04/2024.", "On March 4, 2024."]) is None
    assert caveat(question("date"), "2024-03-13", ["Dated 03/13/2024."]) is None
    assert "no unit or scale for 500" in caveat(question("number"), "500 USD", ["Revenue | 500"])
    assert "dollars are CAD" in caveat(question("number"), "500 CAD", ["a fee of $500"])
    assert "30 in words but 60" in caveat(question("number"), "60 days", ["within thirty (60) days"])


@pytest.mark.parametrize(
    ("quote", "value", "number", "unit"),
    [
        ("a cap of $1,500,000.00", "$1.5 million", "1500000", "USD"),
        ("a cap of US$1.5M", "1500000 USD", "1500000", "USD"),
        ("a cap of C$200,000", "$200,000", "200000", "CAD"),
        ("Two Hundred Fifty Thousand Dollars", "USD 250,000", "250000", "USD"),
        ("one million two hundred thousand euros", "1200000 EUR", "1200000", "EUR"),
        ("half a million pounds", "£500,000", "500000", "GBP"),
        ("a fee of EUR 1.234,50", "1234.5 EUR", "1234.5", "EUR"),
        ("a fee of £2bn", "2 billion GBP", "2000000000", "GBP"),
        ("a fee of fifty cents a unit", "$0.50", "0.5", "USD"),
        ("a fee of $.75 a unit", "0.75 USD", "0.75", "USD"),
        ("a loss of $(4,200)", "-4200 USD", "-4200", "USD"),
        ("within thirty (30) days", "thirty (30) days", "30", "days"),
        ("within thirty (30) calendar days", "30", "30", "days"),
        ("on forty-five days' notice", "45 days", "45", "days"),
        ("one hundred and eighty (180) days", "180 days", "180", "days"),
        ("upon sixty (60) or more days' notice", "60 days", "60", "days"),
        ("ten (10) Business Days", "10 business days", "10", "business days"),
        ("a twelve-month term", "1 year", "1", "years"),
        ("two (2) additional one-year terms", "12 months", "12", "months"),
        ("renews from year to year", "1 year", "1", "years"),
        ("two weeks' notice", "14 days", "14", "days"),
        ("in 30-60 days", "30 days", "30", "days"),
        ("one and one-half percent (1.5%) a month", "1.5%", "1.5", "%"),
        ("1½% a month", "1.5 percent", "1.5", "%"),
        ("one-half of one percent", "0.5%", "0.5", "%"),
        ("a margin of 25 basis points", "0.25%", "0.25", "%"),
        ("a floor of -0.5%", "-0.5%", "-0.5", "%"),
        ("at least 5,000 units", "5000 units", "5000", "units"),
        ("Two Hundred Fifty and 50/100 Dollars", "$250.50", "250.5", "USD"),
        ("a fee of 25.000 EUR", "25000 EUR", "25000", "EUR"),
        ("a fee of EUR 1 000 000", "€1m", "1000000", "EUR"),
        ("Net result | (1,250)", "-1250", "-1250", None),
        ("지체상금은 천분의 일로 한다", "0.1%", "0.1", "%"),
        ("영업일 기준 10일 이내", "10영업일", "10", "business days"),
        ("Licence fee | 12000", "12000 USD", "12000", "USD"),
        ("계약금액은 3억 5천만 원으로 한다", "350000000 KRW", "350000000", "KRW"),
        ("금 삼억오천만원정", "3억 5천만 원", "350000000", "KRW"),
        ("일금 오천만원정(₩50,000,000)", "50,000,000원", "50000000", "KRW"),
        ("금일천이백삼십만원", "12300000 KRW", "12300000", "KRW"),
        ("총 1조 2,000억원", "1.2 trillion won", "1200000000000", "KRW"),
        ("매출 1,250백만원", "12.5억 원", "1250000000", "KRW"),
        ("월 3만 5000원", "35000 KRW", "35000", "KRW"),
        ("미화 10만 달러", "100000 USD", "100000", "USD"),
        ("지체상금은 1,000분의 2.5로 한다", "0.25%", "0.25", "%"),
        ("계약금액의 100분의 10을", "10%", "10", "%"),
        ("지체상금율은 3/1000로 한다", "0.3%", "0.3", "%"),
        ("제3조에 따라 30일 이내에", "30일", "30", "days"),
        ("7영업일 이내", "7 business days", "7", "business days"),
        ("1년 6개월로 한다", "18개월", "18", "months"),
        ("만료 한 달 전까지", "1 month", "1", "months"),
        ("2주 전에 통지한다", "2주", "2", "weeks"),
        ("보통주 1,000주를 발행한다", "1000 shares", "1000", "shares"),
    ],
)
def test_a_number_follows(quote, value, number, unit):
    assert checked("number", value, quote) == (number, unit)


@pytest.mark.parametrize(
    ("quote", "value"),
    [
        ("interest of 1.5%", "15%"),
        ("within 130 days", "30 days"),
        ("within 30 days", "30 months"),
        ("within 30 days", "1 month"),
        ("within 10 business days", "10 days"),
        ("twenty-five years", "5 years"),
        ("one hundred twenty days", "20 days"),
        ("a two-year term", "1 year"),
        ("a two (2) year term", "1 year"),
        ("a term of [***] year(s)", "1 year"),
        ("a cap of $5 million", "5 USD"),
        ("a cap of $5 million", "5 billion USD"),
        ("a cap of €5,000", "$5,000"),
        ("a cap of HK$5,000", "5000 USD"),
        ("a fee of $5", "5%"),
        ("a fee of $5", "5 units"),
        ("a floor of -5%", "5%"),
        ("a royalty of [***]% under Section 5", "5%"),
        ("as Sections 4 and 12.3 say", "12.3"),
        ("on May 30, 2020", "30 days"),
        ("with 30 employees", "30 days"),
        ("a fee of SEK 5,000", "5000 USD"),
        ("for the year 2020", "1 year"),
        ("1년 6개월", "1 year"),
        ("13억 원", "3억 원"),
        ("3억 5천만 원", "3억 원"),
        ("3억 5천만 원", "35000000 KRW"),
        ("3억 원", "300000000 USD"),
        ("금 삼억오천만원정", "5천만 원"),
        ("제3조 원상회복", "3조 원"),
        ("1,000분의 3", "3%"),
        ("2024년 3월 15일까지", "15일"),
        ("3개월 이내", "3년"),
        ("만일 을이 위반하면", "10000 days"),
    ],
)
def test_a_number_does_not_follow(quote, value):
    with pytest.raises(CheckError, match="does not follow"):
        checked("number", value, quote)


@pytest.mark.parametrize(
    ("quote", "value"),
    [
        ("It renews for twelve (12) months at a time.", "Successive 1-year terms (Section 4.2)"),
        ("Either may end it on sixty days' notice.", "Either one of the parties, on 60 days' notice"),
        ("Acme and 3M Company, of 10 Main Street.", "1. Acme; 2. 3M Company (10 Main Street)"),
        ("It starts on 1 May 2006 and runs two years.", "From May 2006 until April 30, 2008"),
        ("Fees for B2B sales are capped at $2,000,000.", "$2M for B2B sales"),
        ("Costs are shared, fifty percent each.", "Split 50/50 with a 3rd party"),
        ("갑과 을은 다음과 같이 합의한다.", "백일상사, 천일고속"),
        ("The fee is [***].", "Redacted ([***])"),
        ("It is governed by Ohio law.", "Ohio; a third party may not sue"),
        ("Either party may end it.", "Either half of the venture, in the first quarter"),
        ("Cover of $1,000,000 each and $2,000,000 in all.", "$1-2 million"),
        ("Liability is capped at fees paid in the prior 12 months.", "12 months' fees (cl. 9.2, 9.3)"),
        ("서울중앙지방법원을 관할 법원으로 한다.", "서울중앙지방법원 (제15조 제2항)"),
        ("을의 사원은 이 조의 의무를 진다.", "만일 위반하면 사원 일동이 이 일을 책임진다"),
        ("2024. 3. 1.부터 1년간 유효하다.", "2024년 3월 1일부터 12개월 (2025년 만료)"),
        ("위약금은 금 일억원으로 한다.", "위약금 1억 원"),
    ],
)
def test_a_text_passes_if_its_figures_follow(quote, value):
    assert checked("text", value, quote) == (value, None)


@pytest.mark.parametrize(
    ("quote", "value"),
    [
        ("Either may end it on sixty days' notice.", "On ninety days' notice"),
        ("It starts on 1 May 2006.", "Starts June 2006"),
        ("It starts on 1 May 2006.", "Starts in 2007"),
        ("The fee is [***].", "A fee of $10,000"),
        ("Buyer orders 5,000 units.", "At least 50,000 units"),
        ("Buyer orders 5,000 units.", "At least two thousand units"),
        ("위약금은 금 일억원으로 한다.", "위약금 10억 원"),
        ("30일 전에 통지한다.", "3개월 전 통지"),
    ],
)
def test_a_text_fails_if_a_figure_does_not(quote, value):
    with pytest.raises(CheckError, match="quoted text"):
        checked("text", value, quote)


def in_korean(number):
    words = ""
    for scale, size in (("조", 10**12), ("억", 10**8), ("만", 10**4), ("", 1)):
        digits = f"{number // size % 10**4:04}"
        steps = zip(map(int, digits), ("천", "백", "십", ""), strict=True)
        group = "".join("영일이삼사오육칠팔구"[digit] + step for digit, step in steps if digit)
        words += group and group + scale
    return words


@seeded
@given(st.integers(10, 10**15))
def test_any_sum_is_read_in_korean_and_in_digits(number):
    for quote in (f"금 {in_korean(number)}원정", f"₩{number:,}."):
        assert checked("number", f"{number} KRW", quote) == (str(number), "KRW")
        with pytest.raises(CheckError):
            checked("number", f"{number + 1} KRW", quote)


@seeded
@given(
    st.dates(date(1961, 1, 1), date(2060, 12, 31)),
    st.sampled_from(["%B %d, %Y", "%d %b %Y", "%m/%d/%y", "%d/%m/%Y", "%Y. %m. %d.", "%Y년 %m월 %d일"]),
)
def test_any_date_is_read_in_each_form(day, form):
    assert checked("date", str(day), f"On {day.strftime(form)} it ends.") == (str(day), None)


PARTS = (
    "0 1 12 31 2024 99999999999 , . / - ( ) $ % 억 만 조 원 분의 년 월 일 말 주 May last one half a and "
    "point million m days years anniversary first business cents Section \u0663 F\u0130VE \u017fix \u0131"
)
texts = st.lists(st.sampled_from([*PARTS.split(), *" " * 15]), max_size=25).map("".join)


@seeded
@given(st.sampled_from(["text", "date", "number"]), texts, texts)
def test_any_value_passes_or_fails_a_check(kind, value, quote):
    with suppress(CheckError):
        canonical, _ = checked(kind, value, quote, value)
        assert canonical.strip()
