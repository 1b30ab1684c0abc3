"""The forms that add a person and name an API token."""

from django import forms
from django.contrib.auth.forms import UsernameField
from django.contrib.auth.models import User

from jobs.models.token_name import MAX_TOKEN_NAME_LENGTH
from mtcore.core.search import caseless_pattern
from webapp.accounts import set_admin


class TokenForm(forms.Form):
    name = forms.CharField(
        max_length=MAX_TOKEN_NAME_LENGTH,
        required=False,
        help_text="Say where you will use it, so that you know later which token to revoke.",
    )


class PersonForm(forms.ModelForm):
    role = forms.ChoiceField(
        choices=[("member", "Member"), ("admin", "Admin")],
        help_text="An admin can manage people, and can cancel or delete anyone's work.",
    )

    class Meta:
        model = User
        fields = ["username"]
        field_classes = {"username": UsernameField}
        labels = {"username": "User name"}
        help_texts = {"username": "Letters, digits and the signs @ . + - _"}
        error_messages = {
            "username": {"invalid": "A user name can have only letters, digits and @ . + - _"}
        }

    def clean_username(self) -> str:
        name: str = self.cleaned_data["username"]
        if namesake := User.objects.filter(username__regex=f"^{caseless_pattern(name)}$").first():
            raise forms.ValidationError(f"There is already a person named “{namesake}”.")
        return name

    def create(self) -> User:
        """The person has no password until they sign in with a link and set one."""
        person: User = self.instance
        person.set_unusable_password()
        set_admin(person, self.cleaned_data["role"] == "admin")
        person.save()
        return person
