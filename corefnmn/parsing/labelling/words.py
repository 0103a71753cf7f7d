"""The word lists that the labeller's rules use. Nouns are listed in the singular."""


def set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Pronouns and other function words

PRONOUNS = {
    **dict.fromkeys(("he", "him", "his", "hes"), "he"),
    **dict.fromkeys(("she", "her", "hers", "shes"), "she"),
    **dict.fromkeys(("it", "its"), "it"),
    **dict.fromkeys(("they", "them", "their", "theirs", "these", "those"), "they"),
}
POSSESSIVES = set_of("his her its their")
DEMONSTRATIVES = set_of("this that these those")
DEFINITE = DEMONSTRATIVES | {"the"}
DETERMINERS = DEFINITE | set_of("a an any some no another each every all both either")
SOMEBODY = set_of("anyone anybody someone somebody everyone everybody")
SOMETHING = set_of("anything something everything")
OTHER = set_of("other others another else additional")
BE = set_of("is are was were be been being am 's 're 'm s r")
AUXILIARIES = BE | set_of("do does did can ca could would will should may might 've 'll 'd")
ASKING = set_of("what whats which who whose where when why how")
SEEING = set_of("see seen visible shown pictured present notice spot showing")
SEEMING = set_of("look looks seem seems appear appears feel feels sound sounds")
FILLERS = set_of(
    """you u i me we us your my there here tell think know guess say if whether please ok okay oh
    so lol ah ahh hmm um wow sorry just also really actually able to like idea"""
)
DENIALS = set_of("no nope not none n't cannot cant dont nothing nobody 0 zero")
BESIDES = set_of("besides except aside apart")

SIDES = set_of("top front back middle center left right side bottom edge end rear")  # "on top of"
UNCOUNTED = set_of("many several few more much")

# Nouns that name no thing in the picture

ATTRIBUTES = set_of(
    """color colour kind type sort breed brand shape size age gender sex race ethnicity style
    material make model species flavor number count amount range height condition direction
    expression mood position nationality variety scheme"""
)
QUANTITIES = set_of(
    """group couple pair bunch lot herd flock crowd pile stack row set number variety assortment
    collection piece slice body team family line bouquet pack array display plenty ton part"""
)
PICTURE = set_of(
    """picture photo image pic photograph scene shot frame background foreground view distance
    closeup close-up snapshot selfie photography caption"""
)
AMBIENT = set_of(
    """day daytime day-time daylight night nighttime night-time nite time morning afternoon evening
    noon midday dusk dawn sunset sunrise season summer summertime winter wintertime spring fall
    autumn weather sunny cloudy overcast rainy raining rain rained snowing snowy foggy hazy misty
    windy stormy storming drizzling sunshine sunlight chilly indoor indoors outdoor outdoors
    outside inside lit well-lit lighted daytimes"""
)
OF_THE_WHOLE = AMBIENT | DEMONSTRATIVES | SEEING | {"else", "going", "happening"}
MILD = set_of("cold hot warm cool dark bright light clear nice late early crowded busy dim gloomy")
PHOTOGRAPHY = set_of("taken watermarked blurry zoomed cropped photoshopped edited staged candid")
COLOURS = set_of(
    "black white red green blue yellow brown gray grey pink purple tan beige silver gold orange"
)

# Nouns by what a pronoun can make of them

MALE = set_of(
    """man boy guy male gentleman father dad son husband groom brother businessman policeman
    fireman cowboy dude grandfather fisherman"""
)
FEMALE = set_of("woman girl lady female mother mom daughter wife bride sister grandmother gal")
PEOPLE = SOMEBODY | set_of(
    """person child kid baby toddler infant adult teen teenager youth player skier surfer
    skateboarder skater snowboarder boarder rider driver biker cyclist bicyclist motorcyclist batter
    catcher pitcher hitter umpire referee athlete jockey chef cook worker officer cop soldier pilot
    passenger pedestrian spectator fan student teacher friend parent owner vendor customer tourist
    traveler photographer conductor farmer trainer doctor runner goalie coach human individual
    couple family crowd team group audience opponent employee guest shopper waiter baker"""
)
ANIMALS = set_of(
    """animal pet dog puppy pup cat kitten kitty horse pony foal cow bull calf cattle sheep lamb ram
    goat pig elephant giraffe zebra bear cub bird duck goose swan seagull gull pigeon parrot owl
    eagle hawk ostrich deer monkey donkey ox lion tiger rabbit squirrel antelope rhino herd flock"""
)
LIVING = MALE | FEMALE | PEOPLE | ANIMALS
PLACES = set_of(
    """place area room kitchen bathroom restroom bedroom office home house apartment hotel
    restaurant cafe bar bakery store shop market mall school classroom church museum hospital gym
    park zoo farm ranch wild forest woodland jungle desert savanna safari field pasture yard
    backyard garden beach ocean sea lake river mountain resort slope garage city town village
    country countryside suburb downtown neighborhood street road highway intersection airport
    station harbor marina stadium arena court enclosure setting location environment habitat
    landscape urban rural residential america usa europe asia africa england"""
)
EVENTS = set_of(
    """game match tournament competition contest event party wedding parade festival show fair
    holiday christmas practice meeting celebration occasion"""
)
BACKDROPS = set_of(
    "sky sun ground floor wall water grass snow air sand ceiling top side front middle"
)
ANIMATE = set_of(  # a pronoun that is asked about in these words is a person or an animal
    """wearing wear dressed doing holding smiling happy sad old young adults adult kids children
    male female males females men women boys girls eating drinking playing walking running standing
    sitting riding talking watching grazing posing laughing sleeping asleep awake carrying hair
    faces face age ages gender genders race friends family related fun enjoying professionals"""
)

VEHICLES = set_of(
    "vehicle car truck bus van train motorcycle bike bicycle scooter boat ship plane taxi"
)
ROOMS = set_of("room kitchen bathroom bedroom office")
SYNONYMS = {  # each to one word for them all
    **dict.fromkeys(("airplane", "jet", "aircraft", "airliner", "jetliner"), "plane"),
    **dict.fromkeys(("kid", "toddler"), "child"),
    **dict.fromkeys(("motorcycle", "bicycle", "motorbike"), "bike"),
    **dict.fromkeys(("surfboard", "skateboard", "snowboard"), "board"),
    **dict.fromkeys(("cellphone", "smartphone"), "phone"),
    **{"sofa": "couch", "refrigerator": "fridge", "television": "tv", "laptop": "computer"},
    **{"puppy": "dog", "kitten": "cat", "racquet": "racket", "doughnut": "donut"},
    **{"bathtub": "tub", "restroom": "bathroom", "road": "street", "luggage": "suitcase"},
}

_PLURALS = {
    "men": "man",
    "women": "woman",
    "people": "person",
    "ppl": "person",
    "children": "child",
    "gentlemen": "gentleman",
    "geese": "goose",
    "oxen": "ox",
    "mice": "mouse",
    "feet": "foot",
    "teeth": "tooth",
    "knives": "knife",
    "leaves": "leaf",
    "calves": "calf",
    "shelves": "shelf",
    "buses": "bus",
    "busses": "bus",
    "ties": "tie",
    "pies": "pie",
    "cookies": "cookie",
    "veggies": "veggie",
}


def singular(noun: str) -> str:
    if noun in _PLURALS:
        return _PLURALS[noun]
    if len(noun) < 3 or not noun.endswith("s") or noun.endswith(("ss", "us", "tennis", "species")):
        return noun
    if noun.endswith("ies"):
        return noun[:-3] + "y"
    return noun[:-2] if noun.endswith(("ches", "shes", "sses", "xes", "atoes")) else noun[:-1]
