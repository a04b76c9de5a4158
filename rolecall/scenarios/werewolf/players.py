"""A player made of rules of thumb. Like any other, it knows only what the Moderator has told it."""

from collections import Counter
from random import Random

from pydantic import BaseModel

from rolecall import Action, Message, Role
from rolecall.scenarios.werewolf.moderator import Move, News, Request, Speech
from rolecall.scenarios.werewolf.prompts import PROMPTS, Language, Prompts, seats_in
from rolecall.scenarios.werewolf.rules import DECK, SEATS


class Beliefs(BaseModel):
    seat: int = 0
    card: str = ""
    alive: set[int] = set(SEATS)
    wolves: set[int] = set()
    cleared: set[int] = set()
    seers: set[int] = set()  # as they claim
    suspicion: Counter[int] = Counter()

    def learn(self, news: News, prompts: Prompts) -> None:
        for fact in news.facts:
            match fact.kind:
                case card if card in DECK:
                    self.seat, self.card = fact.about[0], card
                case "pack" | "seen_wolf":
                    self.wolves.update(fact.about)
                case "seen_good":
                    self.cleared.update(fact.about)
                case "died" | "exiled":
                    self.alive.difference_update(fact.about)
                case "said":
                    self._hear(fact.about[0], news.speech, prompts)

    def _hear(self, speaker: int, speech: str, prompts: Prompts) -> None:
        accused = [seat for seat in seats_in(speech) if seat != speaker]
        claims = prompts.cards["seer"] in speech.lower() and speaker != self.seat
        if claims:
            self.seers.add(speaker)
        if claims and (self.card == "seer" or accused[-1:] == [self.seat]):
            self.suspicion[speaker] += 10  # a lie, as only this player can know
        elif accused:
            self.suspicion[accused[-1]] += 5 if claims else 1

    def suspect(self, among: list[int]) -> int | None:
        """The first of those whom this player most wants out."""
        if self.card == "werewolf":
            among = [seat for seat in among if seat not in self.wolves]
        else:
            among = [seat for seat in among if seat in self.wolves] or among
        among = [seat for seat in among if seat != self.seat and seat not in self.cleared]
        return max(among, key=lambda seat: self.suspicion[seat], default=None)


class Play(Action):
    async def run(self, beliefs: Beliefs, request: Request, random: Random, prompts: Prompts) -> Message:
        options = sorted(request.options or beliefs.alive)
        random.shuffle(options)
        if request.phase == "talk":
            speech = self._speech(beliefs, options, random, prompts)
            return Message(speech, instruct_content=Speech(speech=speech))
        target = self._target(beliefs, request, options, random) if request.options else None
        choice = prompts.name(target) if target else prompts.abstain
        return Message(choice, instruct_content=Move(target=choice))

    def _speech(self, beliefs: Beliefs, alive: list[int], random: Random, prompts: Prompts) -> str:
        suspect = beliefs.suspect(alive)
        bluffs = beliefs.card == "werewolf" and random.random() < 0.2
        line = "claim" if bluffs or suspect in beliefs.wolves else "suspect"
        return prompts.say(line, [suspect]) if suspect else ""

    def _target(self, beliefs: Beliefs, request: Request, options: list[int], random: Random) -> int | None:
        match request.phase:
            case "protect" | "kill":
                return max(options, key=lambda seat: seat in beliefs.seers)
            case "cure":
                return options[0] if options[0] == beliefs.seat or random.random() < 0.7 else None
            case "inspect":
                return min(options, key=lambda seat: seat in beliefs.wolves | beliefs.cleared)
            case "poison":
                suspect = beliefs.suspect(options)
                return suspect if suspect and beliefs.suspicion[suspect] >= 5 else None
        return beliefs.suspect(options)


class RulePlayer(Role):
    seed: int | None = None
    language: Language = "en"
    beliefs: Beliefs = Beliefs()
    read: int = 0  # how much of its memory has gone into `beliefs`

    async def _think(self) -> bool:
        for message in self.rc.history[self.read :]:
            if isinstance(news := message.instruct_content, News):
                if news.facts[0].kind == "rules":  # a new game
                    self.beliefs = Beliefs()
                self.beliefs.learn(news, PROMPTS[self.language])
        self.read, self.rc.todo = len(self.rc.memory), Play()
        return True

    async def _act(self) -> Message:
        request = self.rc.news[-1].instruct_content
        assert isinstance(request, Request)
        random = self.rc.run.random if self.seed is None else Random(self.seed + self.read)
        return await Play().run(self.beliefs, request, random, PROMPTS[self.language])
