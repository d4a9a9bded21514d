"""Lines that have names. The mobile figures follow published LTE traces."""

from linesim.line.conditions import Line

PRESETS = {
    line.label: line
    for line in (
        Line(name="clean"),
        Line(name="landline", snr_db=40, noise="white", codec="pcmu"),
        Line(
            name="mobile",
            snr_db=25,
            noise="street",
            codec="gsm",
            packet_loss=0.01,
            loss_burst=2,
            jitter_ms=3,
            delay_ms=80,
        ),
        Line(
            name="bad-mobile",
            snr_db=15,
            noise="street",
            codec="gsm",
            packet_loss=0.062,
            loss_burst=3,
            jitter_ms=30,
            delay_ms=150,
        ),
        Line(name="speakerphone", snr_db=20, noise="kitchen", handset="speakerphone", echo_db=25),
        Line(
            name="car",
            snr_db=12,
            noise="car",
            handset="speakerphone",
            codec="gsm",
            packet_loss=0.02,
            loss_burst=2,
            jitter_ms=10,
            delay_ms=100,
        ),
        Line(name="cafe", snr_db=10, noise="babble", packet_loss=0.01, loss_burst=2),
        Line(
            name="bad-wifi",
            codec="opus",
            packet_loss=0.05,
            loss_burst=4,
            jitter_ms=40,
            outage_ms=400,
            outage_every_ms=15_000,
        ),
    )
}
