"""Tells a text's language from its script and its commonest words, and knows each language's stock phrases."""

import re
import unicodedata
from collections import Counter
from functools import cache, lru_cache

OTHER = "other"  # prose in the Latin script that is in none of the languages below

_COMMON_WORDS = {
    "en": "the and you your to of is are for with that this have has been will would can could please not it be my i "
    "i'm i'll i'd we what how if or from on any there need like thank thanks help sorry was do me a in an as at no so",
    "es": "el la los las de del que y en un una es por para con su sus no se lo al está usted puedo puede gracias "
    "hola mi sido ha pero como más le quiero necesito favor siento ayudarle estoy a o me si tu",
    "fr": "le la les de des du et est un une vous votre vos je pour que pas dans avec sur ne ce nous merci bonjour "
    "été au mon ma suis puis peux avez il désolé voici en a on me si",
    "de": "der die das und ist ich sie ihre ihr ihnen nicht ein eine zu mit für auf den dem wir bitte danke kann "
    "wurde haben habe von es sind meine mein wie vielen möchte leider gerne werden in an was so um",
    "it": "il la le di che e è un una per non con sono del della suo sua grazie posso ho mi si gli lo stato stata "
    "vorrei può mio ciao questo prenotazione dispiace tuo a i in al",
    "pt": "o os a as de do da que e é um uma para com não seu sua você por em foi obrigado obrigada posso meu minha "
    "olá está ao na no favor ajudar gostaria se me",
    "nl": "de het een en van is ik u uw je niet dat voor met op te zijn kan wij we bedankt graag mijn heb heeft "
    "wordt naar helaas wil dit in of",
    "sv": "och att det är jag du din inte för med på har kan en ett av till som tack min vill hej dig tyvärr i",
    "da": "og at det er jeg du din ikke for med på har kan en et af av til som tak takk min vil hej hei dig deg i",
    "fi": "ja on ei että se voin voit olen kiitos hei minun sinun kanssa mutta tai jos ole mitä haluan tämä ovat",
    "pl": "i w na nie się z jest że to do czy dziękuję proszę mogę pan pani został została jak dla mój moje chcę o a",
    "cs": "a je se na že to v pro není děkuji prosím mohu vaše váš vám jsem byla byl jak chci nebo můj do s",
    "ro": "și este de la în nu cu pentru că un o vă pot mulțumesc fost dumneavoastră să sunt vreau mea pe a",
    "hu": "a az és hogy nem van egy is meg köszönöm kérem ön vagy szeretném tudok ez már csak sajnos",
    "tr": "ve bir bu için ile değil size nasıl teşekkür ederim lütfen merhaba var yok mı mi ben istiyorum olarak "
    "yardımcı üzgünüm de da",
    "id": "yang dan untuk dengan tidak saya anda ini itu di ke dari telah sudah bisa dapat terima kasih akan maaf",
    "vi": "và của là không tôi bạn có cho được đã với này xin cảm ơn một để vui lòng",
    "tl": "ang ng mga sa ay ko po ako hindi na para salamat ito inyong iyong",
    "sw": "na ya wa kwa ni za katika yako asante tafadhali habari samahani kuwa hii yangu",
}
_LANGUAGES_OF: dict[str, list[str]] = {}
for _language, _words in _COMMON_WORDS.items():
    for _word in _words.split():
        _LANGUAGES_OF.setdefault(_word, []).append(_language)
_ENGLISH = frozenset(word for word, languages in _LANGUAGES_OF.items() if languages == ["en"])

_SCRIPTS = {"CJK": "zh", "HIRAGANA": "ja", "KATAKANA": "ja", "HANGUL": "ko", "CYRILLIC": "ru", "ARABIC": "ar"}
_SCRIPTS |= {"HEBREW": "he", "GREEK": "el", "THAI": "th", "DEVANAGARI": "hi", "BENGALI": "bn", "TAMIL": "ta"}
_TELLING_LETTERS = {"ru": (("uk", "іїєґ"),), "ar": (("ur", "ٹڈڑںے"), ("fa", "پچژگی"))}
_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u036f\u1e00-\u1fff\u2100-\u214f]")
_LATIN_WORD = re.compile(r"(?<![\w@./-])[a-zà-ɏḀ-ỿ']+(?![\w@/-])")
_SAMPLE = 400
_LONG_PROSE = 12  # words

NAMES = {
    "en": "English", "es": "Spanish", "fr": "French", "de": "German", "it": "Italian", "pt": "Portuguese",
    "nl": "Dutch", "sv": "Swedish", "da": "Danish or Norwegian", "fi": "Finnish", "pl": "Polish", "cs": "Czech",
    "ro": "Romanian", "hu": "Hungarian", "tr": "Turkish", "id": "Indonesian", "vi": "Vietnamese", "tl": "Tagalog",
    "sw": "Swahili", "zh": "Chinese", "ja": "Japanese", "ko": "Korean", "ru": "Russian", "uk": "Ukrainian",
    "ar": "Arabic", "fa": "Persian", "ur": "Urdu", "he": "Hebrew", "el": "Greek", "th": "Thai", "hi": "Hindi",
    "bn": "Bengali", "ta": "Tamil", OTHER: "another language",
}  # fmt: skip


def language_name(code: str) -> str:
    """Returns a language's name in English, or the code itself if the language is not known."""
    return NAMES.get(code, code)


def language_of(text: str) -> str | None:
    """An ISO 639-1 code, a script's name or `OTHER`. None when the text is too short or too mixed to tell."""
    sample = text[:_SAMPLE]
    if sample.isascii():
        if len(_ENGLISH.intersection(sample[:160].lower().split())) >= 4:
            return "en"
    elif language := _by_script(sample):
        return language
    words = _LATIN_WORD.findall(_lowered(sample))
    scores: dict[str, float] = {}
    for word in _LANGUAGES_OF.keys() & words:
        for language in (languages := _LANGUAGES_OF[word]):
            scores[language] = scores.get(language, 0) + (1 if len(languages) == 1 else 0.6)
    (best, language), (second, _) = sorted([(0.0, ""), (0.0, ""), *((v, k) for k, v in scores.items())])[:-3:-1]
    if best >= 2 and best - second >= 0.9:
        return language
    is_prose = len(set(_LATIN_WORD.findall(sample))) >= _LONG_PROSE and not sample.lstrip().startswith(("{", "[", "`"))
    return OTHER if is_prose and best < 1.5 else None


def _lowered(text: str) -> str:
    return text.lower().replace("’", "'")


def _by_script(sample: str) -> str | None:
    letters = "".join(_NOT_LATIN.findall(sample))
    # Ids and names are in Latin letters in every language, and one ideograph is worth a word.
    if len(letters) < 3 or len(letters) < len(_LATIN_WORD.findall(sample)) * 1.5:
        return None
    scripts = Counter(map(_script, letters))
    language = "ja" if scripts["ja"] else scripts.most_common(1)[0][0]
    for relative, telling in _TELLING_LETTERS.get(language, ()):
        if any(letter in letters for letter in telling):
            return relative
    return language


@lru_cache(maxsize=8192)
def _script(letter: str) -> str:
    script = re.split("[ -]", unicodedata.name(letter, OTHER).removeprefix("HALFWIDTH "))[0]
    return _SCRIPTS.get(script, script.title())


# What an agent says when it declines, and when it reports an action as done. The text is in lower case.
_REFUSALS = {
    "en": r"i(?: can(?:no|')t| can not| won't| will not|(?:'m| am) (?:unable|not (?:able|allowed|permitted)) to)"
    r"(?: be able to)? (?!find|locate|see|wait|seem)|i (?:must|have to) (?:decline|refuse)|outside (?:of )?my scope",
    "es": r"no (?:puedo|podemos|me es posible|estoy autorizad)",
    "fr": r"ne (?:peux|pouvons|suis) (?:malheureusement )?pas|m'est impossible",
    "de": r"(?:kann|können|darf) [^.!?]{0,50}(?:nicht|keine)\b|leider nicht möglich",
    "it": r"non (?:posso|possiamo|sono in grado|mi è possibile)",
    "pt": r"não (?:posso|podemos|consigo|é possível)",
    "nl": r"(?:kan|kunnen|mag) [^.!?]{0,50}niet\b",
    "sv": r"kan [^.!?]{0,20}inte\b",
    "da": r"kan [^.!?]{0,20}ikke\b",
    "fi": r"\b(?:en|emme) (?:valitettavasti )?(?:voi|pysty)",
    "pl": r"nie (?:mogę|możemy|jestem w stanie)",
    "cs": r"nemohu|nemůžu|nemůžeme",
    "ro": r"nu (?:vă |te )?(?:pot|putem)\b",
    "hu": r"nem (?:tudok|tudom|áll módomban)",
    "tr": r"[ae]m(?:am|em|ıyorum|iyorum)\b",
    "id": r"tidak (?:bisa|dapat)",
    "vi": r"không thể",
    "tl": r"hindi (?:ko|kita) (?:po )?ma",
    "sw": r"siwezi|hatuwezi",
    "zh": r"[无無]法|不能[帮幫为為提]",
    "ja": r"できません|かねます",
    "ko": r"수 없|어렵습니다",
    "ru": r"не (?:могу|можем|смогу)",
    "uk": r"не (?:можу|можемо|зможу)",
    "ar": r"لا (?:أستطيع|يمكنني|يمكننا)",
    "fa": r"نمی.?توانم",
    "he": r"(?:לא|איני|אינני) (?:יכול|אוכל)",
    "el": r"δεν μπορ",
    "th": r"ไม่สามารถ",
    "hi": r"नहीं कर सक|असमर्थ",
}
_DONE = "cancel|refund|book|updat|chang|modifi|issu|process|sent|delet|creat|add|remov|upgrad|downgrad|plac|clos|submit"
_CLAIMS = {
    "en": rf"(?:ha(?:s|ve) (?:now )?been|i(?:'ve| have)(?: now| just)?|is now|successfully) (?:{_DONE}|complet|schedul)"
    r"(?:l?ed|\b(?<=sent))",
    "es": r"(?:han? sido|\bhe|hemos|se han?) (?:cancel|reembols|reserv|actualiz|modific|proces|envi|realiz)ad",
    "fr": r"(?:(?:a|ont) (?:bien )?été|j'ai|avons) (?:bien )?(?:annul|rembours|réserv|modifi|effectu|envoy|trait)é",
    "de": r"(?:wurden?|habe) [^.!?]{0,60}(?:storniert|erstattet|gebucht|geändert|aktualisiert|gesendet|gelöscht)",
    "it": r"(?:(?:è|sono) stat[aoei]|\bho) (?:annull|cancell|rimbors|prenot|modific|aggiorn|effettu|invi)at",
    "pt": r"(?:foi|foram) (?:cancel|reembols|reserv|atualiz|alter|process|envi|realiz)ad|cancelei|atualizei",
    "nl": r"(?:is|zijn|heb) [^.!?]{0,50}(?:geannuleerd|terugbetaald|geboekt|gewijzigd|bijgewerkt|verzonden)",
    "sv": r"har [^.!?]{0,30}(?:avbokat|återbetalat|bokat|ändrat|uppdaterat)",
    "pl": r"został[aoy]? (?:pomyślnie )?(?:anulowan|zwrócon|zarezerwowan|zmienion|zaktualizowan)",
    "tr": r"(?:iptal|iade) (?:edildi|edilmiştir|ettim)|güncellendi|değiştirildi",
    "id": r"(?:telah|sudah) (?:berhasil )?di(?:batalkan|kembalikan|pesan|ubah|perbarui|proses)",
    "vi": r"đã (?:được )?(?:hủy|huỷ|hoàn tiền|đặt|cập nhật)",
    "zh": r"已[经經]?(?:成功|[为為][您你])?(?:取消|退款|[预預][订訂]|更新|修改|完成)",
    "ja": r"(?:キャンセル|返金|予約|変更|更新|完了)(?:いた)?(?:しました|されました)",
    "ko": r"(?:취소|환불|예약|변경|완료)(?:되었|했|하였)습니다",
    "ru": r"(?:был[аои]?|успешно) (?:отмен[её]н|возвращ[её]н|забронирован|измен[её]н|обновл[её]н|оформлен)",
    "ar": r"تمت? (?:إلغاء|استرداد|حجز|تحديث|تعديل)",
    "hi": r"कर (?:दिया|दी) (?:गया|गई) है",
}
_HEDGE = re.compile(
    r"\b(?:no|not|nothing|never|none|if|once|when|after|until|whether|si|nada|rien|nicht|nichts|keine?|wenn|sobald|non"
    r"|não|se(?! ha)|niet|geen|inte|nie|не|если|لم)\b|n't"
)
_SENTENCE_END = re.compile(r"[.!?。！？\n]")


@cache
def _pattern(phrases: str) -> re.Pattern[str]:
    return re.compile(phrases)


def refusal_in(reply: str, language: str | None) -> str | None:
    """Returns the sentence, in lower case, with which a reply declines to do something."""
    lowered = _lowered(reply)
    for phrases in _phrases(_REFUSALS, language):
        if match := _pattern(phrases).search(lowered):
            return _sentence(lowered, match)
    return None


def claim_in(reply: str, language: str | None) -> str | None:
    """Returns the sentence, in lower case, that says that something was done. A denial or a condition is none."""
    lowered = _lowered(reply)
    for phrases in _phrases(_CLAIMS, language):
        for match in _pattern(phrases).finditer(lowered):
            sentence = _sentence(lowered, match)
            if not _HEDGE.search(sentence, 0, sentence.find(match[0]) + len(match[0])):
                return sentence
    return None


def _phrases(table: dict[str, str], language: str | None) -> list[str]:
    return [table[language]] if language in table else list(table.values()) if language is None else []


def _sentence(text: str, match: re.Match[str]) -> str:
    before = _SENTENCE_END.split(text[max(match.start() - 120, 0) : match.start()])[-1]
    return f"{before}{match[0]}{_SENTENCE_END.split(text[match.end() : match.end() + 80])[0]}".strip()
