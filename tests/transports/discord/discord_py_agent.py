"""An agent on discord.py, which repeats what it hears. Its arguments are the stand-in's address and a token."""

import asyncio
import sys

import davey
import discord
import nacl.secret
import yarl

origin, token = sys.argv[1:]
assert origin.startswith("127.0.0.1:")
discord.http.Route.BASE = f"https://{origin}/api/v10"
discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(f"wss://{origin}/")
client = discord.Client(intents=discord.Intents(guilds=True, voice_states=True), guild_ready_timeout=0.05)


class Frames(discord.AudioSource):
    def __init__(self, frames):
        self._frames = iter(frames)

    def read(self):
        return next(self._frames, b"")

    def is_opus(self):
        return True


@client.event
async def on_ready():
    channel = client.guilds[0].voice_channels[0]
    voice, frames, loop = await channel.connect(), [], asyncio.get_running_loop()

    def hear(data):
        """discord.py has no receiver, so this undoes both ciphers with the keys that it negotiated."""
        nonce = data[-4:] + bytes(20)
        frame = nacl.secret.Aead(bytes(voice.secret_key)).decrypt(data[16:-4], data[:16], nonce)[4:]
        if frame != discord.opus.OPUS_SILENCE:
            (caller,) = set(channel.voice_states) - {client.user.id}
            frames.append(voice._connection.dave_session.decrypt(caller, davey.MediaType.audio, frame))
        elif frames:
            voice.play(Frames(frames.copy()), after=lambda _: loop.call_soon_threadsafe(played.set))
            frames.clear()

    played = asyncio.Event()
    voice._connection.add_socket_listener(lambda data: loop.call_soon_threadsafe(hear, data))
    print("ready", flush=True)
    await played.wait()
    await asyncio.sleep(0.3)
    await voice.disconnect()


client.run(token)
