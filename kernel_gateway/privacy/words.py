"""Words that ordinary output is made of, and that a name field may hold as well."""

# Never masked alone: they are titles, particles, or what placeholder and service accounts are called.
PLAIN = frozenset(
    """
    about access account accounts active add added address addresses admin administrator after again agent all allow
    allows also and anonymous any api app apps are args arguments array assistant attribute auth author automation
    available average avg bar base been before being between billing body bool both bot build business but bytes call
    called calls can cannot cell cells change characters check class client close closed code column columns com
    command company config contact content context count create created csv current cursor customer customers data
    database dataframe date default delete deleted demo description desk detail details dev developer dict did does
    done dtype each echo email emails empty end engineering enterprise error errors event events example exception
    expired external failed false fetch fetched file files filter find finance finished first float foo for format
    found frame from full function general get github global group guest had has have hello help here hint how html
    http https ids import inactive inc index info input install installed int internal into invalid invoice item items
    its jr json kept kernel keys label last left length level limit line lines list llc loaded loading local log login
    lost ltd mail main manager marketing mean median member message messages method miss missing mobile mode model
    module more most mr mrs ms mx name names nan nat next noreply not note notes notifications now null number numbers
    object off office offset old one only open operations order orders other others our out output owner package
    packages pass path pending person phd phone print private processing prof product project public python query read
    records redacted reply report request response restored result results return revenue root row rows run running
    sample saved search security send sent series server service services session sessions set shape size some sort
    source sr staff start started state status std step str string success support sync system table task team test
    testing text than that the their them then there these they this those time timeout title token tokens tool tools
    total traceback true two type undefined unknown unnamed update updated url use used user users using valid value
    values variable variables version waiting warning was web were what when where which while who why with without
    workspace would write yes you your none dr dott dra herr frau mme mlle sra srta sir ing dipl univ md dds dvm esq
    del della der den des dos das von van ter ten bin ibn
    """.split()
)

# Names too, but more often just words: masked where a label, a heading or a neighbouring name says so.
ORDINARY = frozenset(
    """
    january february march april may june july august september october november december jan feb mar apr jun jul aug
    sep sept oct nov dec monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat sun mai juni
    juli avril mars abril mayo julio spring summer autumn fall winter north south east west northern southern eastern
    western black white gray grey green blue red gold golden silver orange pink purple yellow violet amber olive ruby
    coral jade scarlet indigo ivory brown able air alpha apple arch area arm art back bacon bad bag ball band bank
    banks bare barn base basic bass batch bay beach beam bean bear beer bell berry best beta better big bill bird block
    board boat bond bone book books boss bottom box branch brand bridge bridges bright brick broad brook bull burn bus
    bush buy cable camp cap car card care cargo carrier case cash castle cat center chain chance channel chart cherry
    child chip church city clay clean clear click cliff clock cloud coffee cold cone cook cool cope copper core corn
    corner cost cotton court cover craft credit creek cross crown curl dark dash dawn day days deal dear deep delta
    dial diamond dock dollar door dot down draft drain dream drew drive drop duty eagle early earth easy edge elder else
    even ever face fair faith fan far farm fast fee field fields fine fire fish flag flash flat fleet flood floor flow
    flower flowers fly folk food foot force forest fork form fort fortune fox free fresh friend frost fry fuel gain game
    garden gate gates gay gift glass glad good goods grace grade grain grand grant grass great gross grove guard guess
    guy half hall ham hand happy hard hash hay head heap heart heat high hill hills hold home honey hood hook hope horn
    horse host hot house hub hunt ice iron island jet job jobs join joy judge just key kind lake lamb land lane large
    late law lay lead leaf lean lemon less life light link lion little live load loan lock long look loop lord lot love
    low luck lucky mace made major man manual map maps marker market mask mass master masters match max may meta miles
    mill mills min minor mock money moon morning mount mountain much near net new nice night noble node noon normal oak
    ocean oh pace pack pad page pain pan paper parent park parks part patch pay peace peak pearl pen penny pepper per
    pick pine ping pipe place plan plant play plum point pool poor pop port post pot pound power powers press price
    pride prime prior pure quick race rain ram range rank rate ray ready real reading rest rice rich ridge right ring
    rise river rivers road rock roll roof room rose round rule rush rust safe sage sale sales salt sand say scale score
    sea seal season second see self sell share sharp shell shields ship shop shore short show side sign silk simple
    sky slack slow small smart snow soft son song speed spark square stack stage stamp stand star stark steel still
    stock stone store storm story strange stream street strong sum summit sunny sweet swift tab tag tall tan tax tea
    temple till tip top tower town trace track trade train tree trip trust turn unit upper urban valley van view wait
    walk wall walls war ward warm wash watch water waters watt watts wave way weather week weeks well wells wild win
    wind wine wing wise wolf wood woods word work world worth yard year young zero
    america asia austin berlin boston brazil carolina chad charlotte china christian cleveland columbia dakota dallas
    denver dutch england english florence france francisco french georgia german holland houston india ireland israel
    jersey kenya lincoln london madison milan montana orlando paris phoenix portland rome santa san sydney victoria
    virginia wales washington york diego angeles
    am an as at be by da de di do du el go he hi id if in is it la le me my no of ok on or so to up us we
    """.split()
)

# Words too, but names when they are capitalised and stand alone or within a sentence.
ALSO_NAMES = frozenset(
    """
    angel archer ash baker barber bishop bob booth brewer brooks browning buck burns butcher butler cannon carol
    carpenter carter chambers chandler chapman charity chase christy clement cooper crane crystal curry daisy dale dean
    destiny dick don duke earl ernest farmer fisher fletcher ford foster frank freeman fuller gardener gene ginger glen
    goodman graves harmony harper hazel heath heather herb holly hunter iris ivy jack jasmine jean jimmy kendall king
    knight lance lily manning mark marks marsh marshall mason matt meadows melody mercy merchant mike miller misty moody
    moss nick pat patience patty pearson pierce pope porter potter precious prince randy reed rob robin rod rusty sally
    sandy savage sawyer serenity sexton shepherd singer singleton skinner smith sparks spearman sterling sue tanner
    terry trinity tucker turner victor wade walker warren weaver wheeler will willow winters workman wright
    """.split()
)
