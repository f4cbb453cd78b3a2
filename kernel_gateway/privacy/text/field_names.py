"""The names that fields of personal data have, in the main European languages and a few others.

An entry matches the last words of a field's name, in any letter case, with or without accents, separators or a plural
ending. The longest entry that matches decides, so `mac_address` is no `address`.
"""

from itertools import product


def _words(text: str) -> list[str]:
    return text.split()


def _joined(*parts: list[str]) -> list[str]:
    return ["_".join(words) for words in product(*parts)]


PEOPLE = _words(
    """
    customer client contact person people employee patient author committer owner assignee reporter recipient sender
    member student guest passenger buyer manager applicant candidate attendee organizer organiser holder cardholder
    accountholder policyholder beneficiary spouse mother father guardian reviewer requester creator subscriber payee
    payer tenant lead staff practitioner individual physician doctor teacher donor volunteer participant borrower
    debtor creditor counterparty insured claimant resident traveler traveller signer signatory approver submitter
    invitee commenter salesperson sales_rep rep representative supervisor next_of_kin dbtr cdtr
    maintainer uploader contributor packager translator interviewer interviewee recruiter technician nurse
    therapist instructor tutor coach mentor advisor adviser consultant attorney lawyer witness landlord cashier
    shareholder guarantor caregiver colleague requestor moderator presenter inspector auditor referee
    kunde kundin auftraggeber empfänger zahlungsempfänger zahlungspflichtiger zahlungsbeteiligter begünstigter absender
    inhaber kontoinhaber karteninhaber mitarbeiter mitarbeiterin ansprechpartner teilnehmer mitglied patientin mieter
    bewerber schüler sachbearbeiter verfasser autor
    titulaire bénéficiaire destinataire expéditeur employé salarié adhérent locataire auteur donneur_d_ordre personne
    cliente titular beneficiario destinatario remitente ordenante empleado paciente alumno persona contacto
    intestatario titolare ordinante mittente dipendente paziente autore referente
    remetente funcionário aluno pessoa contato favorecido pagador
    klant rekeninghouder begunstigde tegenpartij ontvanger afzender medewerker contactpersoon persoon
    klient odbiorca nadawca pracownik pacjent właściciel osoba zákazník příjemce odesílatel
    kund mottagare avsändare anställd modtager afsender mottaker asiakas saaja maksaja ügyfél müşteri
    клиент получатель отправитель сотрудник пациент автор
    """
)
# These are a person's name only where the record is a person's.
BARE_NAMES = _words(
    """
    name display_name display first last middle given family cn sn fn nm common_name
    nom nombre nome naam nazwa název namn navn nimi név nume isim όνομα 名前
    """
)
_NAME_PARTS = _words("first last middle given family sur fore maiden birth full real legal nick preferred your f l")
_NAME_WORDS = _words("name nom nombre nome naam")
_CARDS = _words("tarjeta carte carta cartão")
_BIRTH = _words("naissance nacimiento nascimento nascita")
# A word for "number" may stand before or after these.
NUMBERED = {
    "PHONE": _words(
        """
        phone telephone cellphone mobilephone homephone workphone contactphone businessphone mobile mobil cell tel fax
        telefax msisdn whatsapp landline e164 telefon téléphone teléfono telefone telefoon telefonu celular cellulare
        móvil handy portable telemóvel mobiel gsm rufnummer festnetz komórka puhelin tlf телефон телефона тел τηλέφωνο
        """
    ),
    "SSN": _words("ssn social_security social_insurance"),
    "NATIONAL_ID": _words(
        """
        national_id national_insurance national_identity national_identification personal_id identity_card id_card
        tax_id taxpayer_id tax_code itin nino nhs driver_license drivers_license driver_s_license driving_licence
        driver_licence drivers_licence government_id citizen_id steuer_id steuernummer personalausweis ausweis
        steueridentifikationsnummer sozialversicherung führerschein ahv sécurité_sociale sécu nir dni nie nif curp
        cédula seguridad_social codice_fiscale cpf bsn burgerservicenummer rijksregisternummer pesel personnummer cpr
        fødselsnummer henkilötunnus hetu rodné_číslo cnp aadhaar tc_kimlik снилс инн
        """
    ),
    "PASSPORT": _words(
        "passport reisepass passnummer passeport pasaporte passaporto passaporte paspoort paszport паспорт"
    ),
    "CREDIT_CARD": [
        *_words("card creditcard debitcard mastercard cc pan visa amex american_express kartennummer kreditkarte"),
        *_CARDS,
        *_joined(_CARDS, ["de", "di"], ["crédit", "crédito"]),
        *_words("carte_bancaire kaartnummer kortnummer karty"),
    ],
    "IBAN": ["iban"],
    "BANK_ACCOUNT": _words(
        """
        bank_account account_number account_no account_num acct_id acct_no acct_num acct_number routing_number
        sort_code bban kontonummer konto_nr bankkonto compte_bancaire numéro_de_compte rib cuenta_bancaria
        número_de_cuenta clabe conto_corrente numero_di_conto conta_bancária rekeningnummer numer_konta
        numer_rachunku číslo_účtu tilinumero
        """
    ),
}
PLAIN = {
    "EMAIL": [
        *_words("email mail correo correo_electrónico courriel posta_elettronica epost sähköposti почта"),
        *_joined(["email", "mail"], _words("addr address adresse adres")),
        *_joined(_words("adresse adres indirizzo dirección_de endereço_de"), ["email", "mail"]),
    ],
    "PHONE": _joined(_words("contact caller from to sms"), ["number"]),
    "CARD_CODE": _words(
        """
        cvv cvc csc card_code security_code card_verification_value card_verification_code prüfnummer prüfziffer
        cryptogramme código_de_seguridad codice_di_sicurezza código_de_segurança
        """
    ),
    "IP_ADDRESS": [*_words("ip ipv adresse_ip"), *_joined(["ip", "ipv4", "ipv6"], _words("addr address adresse"))],
    "DATE_OF_BIRTH": [
        *_words(
            """
            dob birth birth_date birthday bday born born_on geburtsdatum geburtstag geboren geb_datum geboortedatum
            urodzenia narození födelsedatum fødselsdato syntymäaika születési_dátum nașterii doğum_tarihi рождения
            γέννησης né_le née_le 生年月日 出生日期 birth_dt
            """
        ),
        *_BIRTH,
    ],
    "SECRET": [
        *_words(
            """
            password passwd passphrase pwd secret secret_key passwort kennwort mot_de_passe contraseña senha wachtwoord
            hasło heslo lösenord adgangskode passord salasana jelszó пароль
            """
        ),
        *_joined(_words("api private access signing"), ["key"]),
        *_joined(_words("access refresh auth api bearer session id bot"), ["token"]),
    ],
    "NAME": [
        *_joined([*_NAME_PARTS, *PEOPLE, "billing", "shipping", "kunden"], ["name"]),
        *_joined(["name"], _words("first last given family full on_card")),
        *_joined(_NAME_WORDS, PEOPLE),
        *_words(
            """
            vorname nachname familienname geburtsname rufname prénom nom_de_famille nom_complet nom_de_naissance
            nom_d_usage apellido apellido_paterno apellido_materno nombre_completo nombre_de_pila cognome nominativo
            sobrenome apelido nome_completo primeiro_nome voornaam achternaam volledige_naam klantnaam imię nazwisko
            jméno příjmení förnamn efternamn fornavn efternavn etternavn etunimi sukunimi keresztnév vezetéknév prenume
            nume_de_familie soyad soyadi имя фамилия отчество фио прізвище επώνυμο ονοματεπώνυμο 姓名 氏名
            """
        ),
    ],
    "ADDRESS": _words(
        """
        address addr address_line addr_line street street_name street_line adresse anschrift straße hausnummer rue
        domicile dirección domicilio calle endereço morada rua logradouro indirizzo adres straat straatnaam ulica ulice
        adresa adress gata osoite lakcím utca strada адрес улица διεύθυνση 地址 住所 pstl_adr adr_line strt_nm
        """
    ),
    "pass": ["pass"],
    "person": [
        *PEOPLE,
        "user",
        "user_name",
        "assigned_to",
        *_joined(
            _words("created updated modified signed changed uploaded reviewed approved submitted reported"), ["by"]
        ),
    ],
    "party": [
        *_joined(["shipping", "billing"], ["", "details", "info"]),
        "profile",
    ],
    "destination": _joined(_words("ship shipped bill billed sold deliver delivered remit"), ["to"]),
    "postcode": _words(
        """
        zip zip_code post_code postal_code plz postleitzahl code_postal código_postal cap cep kod_pocztowy psč
        postnummer postinumero индекс pst_cd
        """
    ),
    "city": [
        *_words("city town locality ort stadt wohnort ville ciudad città cidade plaats woonplaats miasto město город"),
        *_joined(_words("billing shipping ship mailing home"), ["city"]),
        *_words("city_name town_name twn_nm"),
    ],
    "location": _words("location place venue where destination standort treffpunkt lieu ubicación lugar luogo locatie"),
    "coordinate": _words(
        "lat latitude lng lon long longitude lat_lng coordinate coords geo geometry breitengrad längengrad"
    ),
    "other": [
        *_joined(
            _words("mac web wallet contract memory server host bind listen remote base source socket peer local proxy"),
            ["address", "addr"],
        ),
        *_joined(_words("place country city town lieu_de lugar_de luogo_di"), ["of_birth", *_BIRTH]),
        *_joined(_words("company business organization organisation product store shop brand"), ["name"]),
        *_joined(_words("job contact"), ["title"]),
        *_words(
            """
            country state region color colour month day status type category brand product method language unit
            version date time timestamp created updated modified due signup joined since start end expires
            """
        ),
    ],
}
# Words that end a compound written as one word, as in `kundenanschrift` or `customeremail`.
ENDINGS = _words(
    """
    email phone telefon telefoon password passwort firstname lastname address adresse anschrift adres straße
    kartennummer kontonummer geburtsdatum postalcode postcode zipcode
    """
)
# Words for "number", and the links that join a name to whom it belongs, as in `teléfono_del_cliente`.
NUMBER_WORDS = _words("number num nummer no nr numéro número numer")
LINKS = _words("of the de del du di do da des der van la l d")
# What may follow a name without changing what the field holds.
QUALIFIERS = _words(
    """
    c s home work office primary secondary raw formatted value text string privat geschäftlich personnel professionnel
    fixe fijo livraison facturation envío facturación spedizione residenza entrega postale zamieszkania
    """
)
# Scripts with no spaces put these anywhere in a name.
WITHIN = {"电话": "PHONE", "電話": "PHONE", "手机": "PHONE"}
