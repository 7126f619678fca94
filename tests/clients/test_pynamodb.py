"""A forum on PynamoDB: flagged posts wait in a sparse index, and logins lapse by TTL."""

import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import pytest
from pynamodb.attributes import (
    NumberAttribute,
    TTLAttribute,
    UnicodeAttribute,
    UnicodeSetAttribute,
    UTCDateTimeAttribute,
    VersionAttribute,
)
from pynamodb.connection import Connection
from pynamodb.exceptions import PutError, TransactWriteError
from pynamodb.indexes import GlobalSecondaryIndex, IncludeProjection, KeysOnlyProjection
from pynamodb.models import Model
from pynamodb.transactions import TransactWrite

ENDPOINT = os.environ["SPARSEDB_ENDPOINT"]
NOON = datetime(2025, 1, 1, 12, tzinfo=UTC)


class Flagged(GlobalSecondaryIndex):
    class Meta:
        index_name = "Flagged"
        projection = IncludeProjection(["reasons"])

    forum = UnicodeAttribute(hash_key=True)
    flagged_at = UTCDateTimeAttribute(range_key=True)


class Post(Model):
    class Meta:
        table_name = "Posts"
        host = ENDPOINT
        billing_mode = "PAY_PER_REQUEST"

    forum = UnicodeAttribute(hash_key=True)
    number = NumberAttribute(range_key=True)
    text = UnicodeAttribute()
    flagged_at = UTCDateTimeAttribute(null=True)
    reasons = UnicodeSetAttribute(null=True)
    version = VersionAttribute()
    flagged = Flagged()


class Live(GlobalSecondaryIndex):
    class Meta:
        index_name = "Live"
        projection = KeysOnlyProjection()
        read_capacity_units = 5
        write_capacity_units = 5

    user = UnicodeAttribute(hash_key=True)
    expires_at = TTLAttribute(range_key=True)


class Login(Model):
    class Meta:
        table_name = "Logins"
        host = ENDPOINT
        read_capacity_units = 5
        write_capacity_units = 5

    token = UnicodeAttribute(hash_key=True)
    user = UnicodeAttribute()
    expires_at = TTLAttribute(null=True)
    live = Live()


@pytest.fixture(autouse=True)
def tables() -> Iterator[None]:
    """Sixty posts, of which every tenth is flagged, the later posts first."""
    Post.create_table(wait=True)
    Login.create_table(wait=True)
    with Post.batch_write() as batch:
        for number in range(60):
            post = Post("rust", number, text=f"post {number}", version=1)
            if number % 10 == 0:
                post.flagged_at = NOON - timedelta(minutes=number)
                post.reasons = {"spam"}
            batch.save(post)
    yield
    Post.delete_table()
    Login.delete_table()


def queue() -> list[int]:
    return [post.number for post in Post.flagged.query("rust")]


def test_the_index_holds_only_flagged_posts_oldest_first() -> None:
    assert queue() == [50, 40, 30, 20, 10, 0]
    assert Post.flagged.count("rust") == 6
    assert Post.count() == 60
    first = next(Post.flagged.query("rust", limit=1))
    assert (first.reasons, first.text) == ({"spam"}, None)


def test_paging_goes_on_while_reviewed_posts_leave_the_index() -> None:
    reviewed = []
    for entry in Post.flagged.query("rust", page_size=2):
        post = Post.get("rust", entry.number)
        post.update(actions=[Post.flagged_at.remove(), Post.reasons.remove()])
        reviewed.append(post.number)
    assert reviewed == [50, 40, 30, 20, 10, 0]
    assert queue() == []


def test_a_stale_save_cannot_flag_a_post_again() -> None:
    stale = Post.get("rust", 50)
    Post.get("rust", 50).update(actions=[Post.flagged_at.remove()])
    with pytest.raises(PutError) as refusal:
        stale.save()
    assert refusal.value.cause_response_code == "ConditionalCheckFailedException"
    assert 50 not in queue()


def test_a_ban_removes_the_post_and_the_login_together_or_not_at_all() -> None:
    def ban(user: str) -> None:
        with TransactWrite(connection=Connection(host=ENDPOINT)) as transaction:
            transaction.delete(Post.get("rust", 40))
            transaction.delete(Login("t1"), condition=Login.user == user)

    Login("t1", user="mallory", expires_at=timedelta(hours=1)).save()
    with pytest.raises(TransactWriteError) as refusal:
        ban("alice")
    codes = [reason and reason.code for reason in refusal.value.cancellation_reasons]
    assert codes == [None, "ConditionalCheckFailed"]
    assert 40 in queue()

    ban("mallory")
    assert 40 not in queue()
    assert Login.live.count("mallory") == 0


def test_a_lapsed_login_leaves_the_table_and_the_index() -> None:
    Login("kept", user="alice", expires_at=timedelta(hours=1)).save()
    Login("lapsed", user="alice", expires_at=timedelta(seconds=-1)).save()
    deadline = time.monotonic() + 30
    while Login.count() > 1 and time.monotonic() < deadline:
        time.sleep(0.1)
    assert [login.token for login in Login.scan()] == ["kept"]
    assert [login.token for login in Login.live.query("alice")] == ["kept"]
