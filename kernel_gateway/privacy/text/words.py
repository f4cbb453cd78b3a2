"""Words that ordinary output is made of, and that a name field may hold as well."""

# Never masked alone: they are titles, particles, or what placeholder and service accounts are called.
PLAIN = frozenset(
    """
    about access account accounts active add added address addresses admin administrator after again agent all allow
    allows also and anonymous any api app apps are args arguments array assistant attribute auth author automation
    available average avg bar base been before being between billing bin body bool bot both build business but bytes
    call called calls can cannot cell cells change characters check class client close closed code column columns com
    command company config contact content context count create created csv current cursor customer customers das data
    database dataframe date dds default del delete deleted della demo den der des description desk detail details dev
    developer dict did dipl does done dos dott dr dra dtype dvm each echo email emails empty end engineering
    enterprise error errors esq event events example exception expired external failed false fetch fetched file files
    filter finance find finished first float foo for format found frame frau from full function general get github
    global group guest had has have hello help here herr hint how html http https ibn ids import inactive inc index
    info ing input install installed int internal into invalid invoice item items its jr json kept kernel keys label
    last left length level limit line lines list llc loaded loading local log login lost ltd mail main manager
    marketing md mean median member message messages method miss missing mlle mme mobile mode model module more most
    mr mrs ms mx name names nan nat next none noreply not note notes notifications now null number numbers object off
    office offset old one only open operations order orders other others our out output owner package packages pass
    path pending person phd phone print private processing product prof project public python query read records
    redacted reply report request response restored result results return revenue root row rows run running sample
    saved search security send sent series server service services session sessions set shape sir size some sort
    source sr sra srta staff start started state status std step str string success support sync system table task
    team ten ter test testing text than that the their them then there these they this those time timeout title token
    tokens tool tools total traceback true two type undefined univ unknown unnamed update updated url use used user
    users using valid value values variable variables version von waiting warning was web were what when where which
    while who why with without workspace would write yes you your
    """.split()
)

# Names too, but more often just words: masked where a label, a heading or a neighbouring name says so.
ORDINARY = frozenset(
    """
    able abril africa age air alpha am amber america among an angeles anon apple apr april arch area arm art as asia
    at aud aug august austin autumn avril baby back bacon bad bag bail ball band bank banks bare barn basic bass batch
    bay be beach beam bean bear beat beer bell berlin berry best beta better big bill bins bird black block blue board
    boat bond bone book books boss boston bottom box brain branch brand brazil brick bridge bridges bright broad brook
    brown bull burn bus bush buy by cable cal camp cant cap car card care cargo carolina carrier carry case cases cash
    castle cat ceil center chad chain chance channel char charlotte chart cherry child china chip christian church
    city clay clean clear cleveland click cliff clock cloud coffee cold colon columbia comfort comment con cone conn
    constant convey cook cool cope copper coral core corn corner corr cost cotton court cover craft credit creek cross
    crown cuda curl da dag dakota dallas dam dark darwin dash dawn day days de deal dear dec december deep delta
    denver di dial diamond die diego do doc dock doctor dollar dom door dot dow down draft drain dream drew drive drop
    du dutch duty eagle early earth east eastern easy edge edit edu el elder else ema emit england english era eta
    europe even ever face fair faith fall fan fancy far farm fast fate feb february fed fee field fields fine fire
    fish flag flash flat fleet flood floor florence flow flower flowers fly folk font food foot force forest forget
    fork form fort fortune forum fox france francisco free freely french fresh fri friday friend frost fry fuel gain
    game garden gate gates gauge gay geo georgia german gift glad glass go gold golden good goods grace grade grain
    grand grant grass gray great green greet grey gross grove guard guess gun guy half hall ham hammer hand handler
    handy happy hard harm hash haven hay he head heap heart heat held hence hi high hill hills hold holder holland
    home honey hood hook hope horn horse host hot house houston hub hung hunt hurt ice id if in india indigo ireland
    iron is isin island israel it ivory jade jan january jersey jet job jobs join journey joy judge jul juli julio
    july jun june juni junk just kenya key kick kind la lake lamb land lane lang large late law lawyer lay le lead
    leaf lean lemon len less lie lies life light lincoln link lion little live load loan lock london lone long look
    loop lord lot love low lower luck lucky mac mace mad made madison mai major male man manual map maps mar march
    marker market mars mask mass master masters match math max maxima may mayo me media meta milan miles mill mills
    min minor mock mon monday money montana monte moon morning mount mountain much must my near net new nice night nil
    no noble node noon normal north northern nov november oak ocean oct octave october odd of oh ok olive on or orange
    org orlando pace pack pad page pages pain pan paper parent pareto paris park parks part parts patch pay peace peak
    pearl peer pen penny pepper per phoenix pick pine ping pink pipe place plan plant play plum point pole pool poor
    pop port portland post pot pound power powers press price pride prime prior pure purple put quick race rain ram
    rand range rank rate ravel ray reader reading ready real reason red relu renders repo rest rice rich ridge right
    ring rise river rivers road rock roll rome roof room roots rose round ruby rule rush rust safe sage said sale
    sales salt san sand sane sans santa sat saturday say scale scarlet score sea seal season second see self sell sep
    sept september seven sha share sharp shell shields ship shop shore short show side sign silk silver simple sine
    sing sister skip sky slack slow small smart snow so soft solar sole son song soon south southern spark speed
    spring square stack stage stamp stand star stark steel still stock stone store storm story strange stream street
    strong suits sum summer summit sun sunday sunny sweet swift sydney sys tab tag tall tan tax tea temple theta thu
    thursday ties tilde till tiny tip to too top tower town toy trace track trade train tree trip trust tue tuesday
    turn unique unit up upper urban us val valley van ver victoria view violet virginia wait wales walk wall walls war
    ward warm wash washington watch water waters watt watts wave way we weather wed wednesday week weeks well wells
    west western white wild win wind wine wing winter wise wolf wood woods word work world worth yard year yellow york
    young zero zeta
    """.split()
)

# Words too, but names when they are capitalised and stand alone or within a sentence.
ALSO_NAMES = frozenset(
    """
    angel archer ash baker barber bartlett bishop bob booth brewer brooks browning buck burns butcher butler cannon
    carol carpenter carter chambers chandler chapman charity chase christy claude clement cooper crane crystal curry
    daisy dale dean destiny dick don duke earl ernest farmer fisher fletcher ford foster frank freeman fuller gardener
    gene ginger glen goodman graves harmony harper hazel heath heather herb holly hunter iris ivy jack jasmine jean
    jimmy julia kendall king knight lance legendre lily manning mark marks marsh marshal marshall mason matt meadows
    melody merchant mercy mike miller misty moody moss nick pascal pat patience patty pearson pierce pope porter
    potter precious prince randy reed rob robin rod roman rusty sally sandy savage sawyer serenity sexton shepherd
    singer singleton skinner smith sparks spearman sterling sue tanner terry trinity tucker turner victor wade walker
    warren weaver wheeler will willow winters workman wright
    argentina armenia chile cuba cyprus dominica guadeloupe guinea jamaica jordan mali malta monaco montenegro
    montserrat niger oman peru poland portugal spain togo trinidad
    """.split()
)

# After a capitalised word, these make it the name of an organisation, a place or a thing.
NOT_A_PERSON = frozenset(
    """
    academy agency airlines airport associates association avenue award bakery bank boulevard cafe capital cathedral
    center centre city clinic co college company consulting corp corporation county department edition enterprises
    foundation fund gallery gmbh group holdings hospital hotel inc industries institute insurance international island
    islands lab labs library licence license llc llp ltd memorial museum partners pharmacy plc prize restaurant road
    school services shop software solutions stadium station store street studio systems team technologies theatre
    university
    """.split()
)

# They stand where a name could, or just after one, and are in no list of English words.
NOT_IN_NAMES = NOT_A_PERSON | frozenset(
    """
        allemaal applicant attn cardholder ceo cfo cliente clienti colega colegas colleague colleagues collega collegue
        cordialement cto cvv damen dame dear dob equipe equipo everybody everyone fax folks guys heer herren iban klant
        kollege kollegen kollegin kunde kundin madam madame mesdames messieurs mevrouw monde mondo monsieur mundo
        passport policyholder senor senora senores senhor senhora shareholder signor signora signore sirs ssn stranger
        subscriber tel telefon tenant todos tous tutti valued welt wereld zusammen gruesse grusse gruße gruß
        january february september october november december monday tuesday wednesday thursday friday saturday sunday
        mon tue wed thu fri sat bonjour bonsoir salut merci hallo hey moin danke liebe lieber hola gracias ciao grazie
        """.split()
)

# The lists of given names have these, but they are nearly always words, places or products.
RARELY_NAMES = frozenset(
    """
    alberta angle argentina aurora buddy columbus dell desire ebony hang hilton honor irish jenkins junior kit
    lady latina liberty many marine maryland mercedes mine nevada nova pascal raven rocky roman royal sahara sierra siri
    """.split()
)
