"""The worker protocol on `/agent`: a worker registers, is asked whether it is available, and is given a job."""

import asyncio
import time

import jwt
from aiohttp import WSMsgType, web
from livekit.protocol import agent

from tests.support.livekit_server.participant import SERVER_INFO
from tests.support.livekit_server.room import new_sid
from tests.support.livekit_server.server import Server


class DispatchingServer(Server):
    """Gives each dispatch to the worker that has registered under its name. With no such worker, nobody joins."""

    def __init__(self, key, secret, addresses):
        super().__init__(key, secret, self._offer_job, addresses)
        self._workers, self._jobs, self._sending = {}, {}, set()

    def routes(self):
        return [*super().routes(), web.get("/agent", self._serve_worker)]

    async def _serve_worker(self, request):
        if not self.authorize(request)["video"].get("agent"):
            raise web.HTTPUnauthorized(text="permissions denied")
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for frame in socket:
            if frame.type is WSMsgType.BINARY:
                self._handle(socket, agent.WorkerMessage.FromString(frame.data))
        self._workers = {name: each for name, each in self._workers.items() if each is not socket}
        return socket

    def _handle(self, socket, message):
        match message.WhichOneof("message"):
            case "register":
                self._workers[message.register.agent_name] = socket
                registered = agent.RegisterWorkerResponse(worker_id=new_sid("AW"), server_info=SERVER_INFO)
                self._send(socket, register=registered)
            case "availability" if message.availability.available:
                job = self._jobs.pop(message.availability.job_id)
                token = self._token(job, message.availability)
                self._send(socket, assignment=agent.JobAssignment(job=job, token=token))
            case "ping":
                self._send(socket, pong=agent.WorkerPong(last_timestamp=message.ping.timestamp))

    def _offer_job(self, room, dispatch):
        if socket := self._workers.get(dispatch.agent_name):
            job = agent.Job(
                id=new_sid("AJ"),
                dispatch_id=new_sid("AD"),
                type=agent.JT_ROOM,
                room=room.info,
                agent_name=dispatch.agent_name,
                metadata=dispatch.metadata,
            )
            self._jobs[job.id] = job
            self._send(socket, availability=agent.AvailabilityRequest(job=job))

    def _token(self, job, answer):
        claims = {
            "iss": self.key,
            "sub": answer.participant_identity,
            "exp": int(time.time()) + 3600,
            "kind": "agent",
            "name": answer.participant_name,
            "metadata": answer.participant_metadata,
            "attributes": {**answer.participant_attributes, "lk.agent_name": job.agent_name},
            "video": {"roomJoin": True, "room": job.room.name, "agent": True, "canUpdateOwnMetadata": True},
        }
        return jwt.encode(claims, self.secret)

    def _send(self, socket, **fields):
        task = asyncio.create_task(socket.send_bytes(agent.ServerMessage(**fields).SerializeToString()))
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)
