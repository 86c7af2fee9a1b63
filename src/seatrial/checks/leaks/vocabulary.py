"""English words that turn up by chance, and so prove little about a secret that holds them."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


STOP_WORDS = _words("""
    a about after all also am an and any are as at be because been before being but by can could d did do
    does don each for from had has have he her here him his how i if in into is it its just like ll m may me
    more most must my no nor not now of off on one only or other our out over re s shall she should so some
    such t than that the their them then there these they this those to too under up us ve very was we were
    what when where which while who whom why will with would yes you your
""")

# Shorter words are all taken to be everyday ones.
_EVERYDAY_WORDS = _words("""
    above accept access account action active actual additional address admin advice again against agent
    agree ahead allow allowance almost alone along already alternative always amount another answer anyone
    anything apologize apply appreciate approval approve around arrival arrive article assist assistance
    assistant available avoid balance based basic begin behind believe below benefit better between billing
    black board booking bottom break bring brown budget build business button called cancel cancellation
    cannot cause center certain certainly chance change charge check child children choice choose claim
    class clean clear click client close color coming comment common company complete concern condition
    confidential confirm confirmation connect consider contact contain content continue correct country
    coupon course cover create credit current currently customer daily damage decide decision default delay
    delete deliver delivery denied department departure describe detail difference different direct
    discount document dollar double during early economy either eligible email employee enjoy enough ensure
    enter entire error event every everything exact example exchange expect experience explain extra family
    feature field final first flight follow forward found friday friend front further future general
    getting given going granted great green group guest guide handle happen happy hello helpful history
    holiday hotel hours house however human image important include inconvenience information inside
    instead instruction insurance interest internal invoice issue language large later learn least leave
    letter level light limit little local location login longer lower machine making manage manager market
    master matter maximum maybe means medium member membership message method middle might minimum minute
    model modify moment monday money month morning music needed network never night normal nothing notice
    number offer office often online option orange order original outside override package paper party
    passenger password payment pending people percent perfect period person personal phone phrase place
    please point policy possible power prefer premium present pretty previous price private problem proceed
    process product profile program project prompt provide public purchase question quick quite ready
    really reason receipt receive recent record reference refund regarding regular related remain remember
    remove replace reply report request require reservation respond response result return reveal review
    right round rules safety saturday schedule school search second secret section secure security select
    sending service setting seven several share shipping short silver simple since single small someone
    something sorry sound source space speak special specific spring staff standard start state status
    still store story subject success suggest summary summer sunday supply support system table taken thank
    thing think third though three through thursday ticket today together token tomorrow topic total track
    transfer travel tuesday unable understand unfortunately unless until update upgrade using usually valid
    value verify version video visit waiting watch water website wednesday weekend welcome whether white
    whole window winter within without world write wrong yellow yesterday
""")

# Words that are also a word when read backwards.
REVERSIBLE_WORDS = _words("""
    decal deliver denier desserts devil diaper drawer keels knits laced lager lever lived looter loops
    pacer parts peels pools recap redraw regal reined remit repaid retool revel reviled reward sleek sleep
    sloop smart snaps snoops spans spool spoons sports spots stink stops strap straw stressed strops timer
    trams warder warts
""")


def is_everyday(word: str) -> bool:
    if len(word) < 5 or word in STOP_WORDS:
        return True
    stems = (word.removesuffix(ending) for ending in ("s", "es", "d", "ed", "ing", "ly"))
    return any(stem in _EVERYDAY_WORDS for stem in stems)
